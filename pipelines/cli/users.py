"""`smogcast users`: the console's accounts, and the audit log."""

import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from .common import ConfigOption, FormatOption, OutputFormat, print_rows, resolve_now, resolve_user_name

if TYPE_CHECKING:
    from ...state.store import Store

app = typer.Typer(rich_markup_mode=None)


class Role(StrEnum):
    viewer = "viewer"
    forecaster = "forecaster"


NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="The name with which the user signs in.")]
RoleArgument = Annotated[Role, typer.Argument(help="A viewer can only read.")]


@app.callback(invoke_without_command=True)
def users(context: typer.Context, output: FormatOption = OutputFormat.table, config: ConfigOption = None) -> None:
    """List and manage the console's accounts; export the audit log."""
    if context.invoked_subcommand:
        defaults = {"output": output.value, **({"config": config} if config else {})}
        context.default_map = {context.invoked_subcommand: defaults}
        return
    from ...state.users import list_users

    with _open_store(config) as store:
        rows = [{"name": user.name, "role": user.role} for user in list_users(store)]
    print_rows(rows, output)
    if not rows and output is OutputFormat.table:
        print("There is no user yet. Add one with `smogcast users add NAME forecaster`.")


@app.command("add")
def add_user(name: NameArgument, role: RoleArgument, config: ConfigOption = None) -> None:
    """Add an account. It asks for the password, or reads one line from a pipe."""
    from .. import accounts

    with _open_store(config) as store:
        accounts.add_user(store, name, role.value, _read_password(), resolve_user_name(None), resolve_now(None))
    print(f"Added {name} as a {role.value}.")


@app.command("password")
def change_password(name: NameArgument, config: ConfigOption = None) -> None:
    """Set a new password, and end the user's sessions and token."""
    from .. import accounts

    with _open_store(config) as store:
        accounts.get_user(store, name)
        accounts.change_password(store, name, _read_password(), resolve_user_name(None), resolve_now(None))
    print(f"Changed the password of {name}.")


@app.command("role")
def change_role(name: NameArgument, role: RoleArgument, config: ConfigOption = None) -> None:
    """Change what a user may do, at once."""
    from .. import accounts

    with _open_store(config) as store:
        accounts.change_role(store, name, role.value, resolve_user_name(None), resolve_now(None))
    print(f"{name} is now a {role.value}.")


@app.command("remove")
def remove_user(name: NameArgument, config: ConfigOption = None) -> None:
    """Remove an account. Its entries in the audit log stay."""
    from .. import accounts

    with _open_store(config) as store:
        accounts.remove_user(store, name, resolve_user_name(None), resolve_now(None))
    print(f"Removed {name}.")


@app.command("token")
def create_token(name: NameArgument, config: ConfigOption = None) -> None:
    """Print a new token for the read-only HTTP interface. It replaces the user's last one."""
    from .. import accounts

    with _open_store(config) as store:
        print(accounts.create_token(store, name, resolve_user_name(None), resolve_now(None)))


@app.command("audit")
def print_audit_log(output: FormatOption = OutputFormat.table, config: ConfigOption = None) -> None:
    """Print who did what, newest first."""
    from ...state.audit import list_actions

    with _open_store(config) as store:
        print_rows(list_actions(store), output)


def _open_store(config: ConfigOption) -> Store:
    from ...state.store import Store
    from ..settings import load

    return Store(load(config).store)


def _read_password() -> str:
    if sys.stdin.isatty():
        return typer.prompt("Password", hide_input=True, confirmation_prompt=True)
    return sys.stdin.readline().rstrip("\r\n")
