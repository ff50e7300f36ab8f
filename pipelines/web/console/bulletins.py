"""Editing, previewing and signing the bulletin, and the earlier ones."""

from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from markupsafe import Markup
from starlette.responses import Response

from ....models.bulletins.entries import select_rules
from ....models.bulletins.records import Bulletin, EntryKey
from ....models.errors import InputError
from ....state import alerts, bulletins, notices
from ....state.alerts import AlertRecord
from ...actions import bulletins as actions
from ...alerts.open_alerts import list_public_warnings
from ...bulletins.draft import BulletinDraft, build_draft, list_resulting_warnings
from ...bulletins.publication import get_notice_id
from ...public.bulletin_map import find_bulletin_map
from ...public.site import create_release, render_template
from ..public import create_file_response
from .context import PAGE_SIZE, Redirect, RequestContext
from .map_files import PageMap

EDITOR_PATH = "/console/bulletin"
PREVIEW_PATH = "/console/bulletin/preview"


class DiscussionField(NamedTuple):
    """One language's text area.

    Attributes:
        digest: That of the stored or generated text, by which an unedited field is recognised.
        conflicting_text: What someone else has saved since the form was opened.
    """

    language: str
    text: str
    digest: str
    revision: int
    author: str
    conflicting_text: str


def show_editor(context: RequestContext) -> Response:
    draft = _build_draft(context)
    subjects = context.guidance.subjects
    if query := context.get_text("q").casefold():
        subjects = [subject for subject in subjects if query in subject[0].casefold()]
    fields = [_create_discussion_field(context, draft, language) for language in draft.generated_texts]
    page = context.create_page(subjects[context.page_offset :])
    return context.render("editor", draft=draft, page=page, fields=fields, max_length=actions.MAX_DISCUSSION_LENGTH)


def _create_discussion_field(context: RequestContext, draft: BulletinDraft, language: str) -> DiscussionField:
    revision, author, saved = draft.items.get_discussion(language)
    stored_text = saved.text if saved else draft.generated_texts[language]
    field = DiscussionField(language, stored_text, _compute_digest(stored_text), revision, author if saved else "", "")
    if not _is_edited(context, language):
        return field
    has_conflict = context.get_text(f"revision:{language}") != str(revision)
    return field._replace(text=context.form[f"text:{language}"], conflicting_text=stored_text if has_conflict else "")


def _compute_digest(text: str) -> str:
    return sha256(actions.normalise_discussion(text).encode()).hexdigest()[:16]


def _is_edited(context: RequestContext, language: str) -> bool:
    text = context.form.get(f"text:{language}")
    return text is not None and _compute_digest(text) != context.get_text(f"digest:{language}")


def save_discussion(context: RequestContext) -> Redirect:
    _start_draft(context)
    edited_languages = [language for language in context.settings.alerts.languages if _is_edited(context, language)]
    for language in edited_languages:
        text = context.form[f"text:{language}"]
        revision = context.get_integer(f"revision:{language}")
        actions.write_discussion(context.action, context.guidance, language, text, context.user_name, revision)
    location = PREVIEW_PATH if context.get_text("then") == "preview" else EDITOR_PATH
    return Redirect(location, "The discussion is saved in the draft." if edited_languages else "")


def show_forecast_form(context: RequestContext) -> Response:
    key = _get_entry_key(context)
    guidance = context.guidance.get_zone_guidance(key)
    draft = _build_draft(context)
    return context.render(
        "forecast_form",
        item=guidance,
        entry=draft.entries_by_key[key],
        saved=draft.items.get_override(key),
        rules=select_rules(context.settings.alerts.build_policy().rules, guidance),
    )


def save_forecast(context: RequestContext) -> Redirect:
    _start_draft(context)
    arguments = (context.action, context.guidance, _get_entry_key(context), context.user_name)
    revision = context.get_integer("revision")
    if context.get_text("action") == "reset":
        actions.reset_forecast(*arguments, revision)
        return Redirect(EDITOR_PATH, "The draft follows the guidance again.")
    actions.set_forecast(
        *arguments,
        level=context.get_text("level"),
        value=context.get_number("value"),
        reason=context.get_text("reason"),
        revision=revision,
    )
    return Redirect(EDITOR_PATH, "Your forecast is saved in the draft. It is published when you sign.")


def acknowledge_guidance(context: RequestContext) -> Redirect:
    seen = context.state.load_earlier_guidance(context.store, context.settings, context.get_integer("issue"))
    actions.acknowledge_guidance(context.action, context.guidance.days[0], seen, context.user_name)
    return Redirect("/console/", "Noted. You will be told of further changes.")


def show_preview(context: RequestContext) -> Response:
    draft = _build_draft(context)
    warnings = list_resulting_warnings(draft, list_public_warnings(context.store, context.now))
    # The preview shows the signed form, and the name itself is never rendered.
    bulletin = draft.create_signed(context.user_name)
    return context.render("preview", draft=draft, **_render_release(context, bulletin, warnings, PREVIEW_PATH))


def get_preview_map_file(context: RequestContext) -> Response:
    return _create_map_file_response(context, _build_draft(context).bulletin)


def sign_bulletin(context: RequestContext) -> Redirect:
    fingerprint = context.get_text("fingerprint")
    bulletin = actions.sign_bulletin(context.action, context.guidance, context.user_name, fingerprint)
    return Redirect(f"/console/bulletins/{bulletin.id}", "The bulletin is signed and published.")


def show_archive(context: RequestContext) -> Response:
    headers = bulletins.list_headers(context.store, context.now.timestamp(), PAGE_SIZE + 1, context.page_offset)
    current = bulletins.find_current_header(context.store, context.now.timestamp())
    return context.render("archive", page=context.create_page(headers), current=current)


def show_bulletin(context: RequestContext) -> Response:
    store = context.store
    bulletin = bulletins.load_bulletin(store, context.request.path_params["id"])
    warnings = [alerts.get_record(store, message_id) for message_id in bulletin.warning_ids]
    current = bulletins.find_current_header(store, context.now.timestamp())
    entries = sorted(bulletin.entries, key=lambda entry: entry.source == "guidance")
    return context.render(
        "bulletin",
        bulletin=bulletin,
        is_current=current is not None and current.id == bulletin.id,
        page=context.create_page(entries[context.page_offset :]),
        deliveries=notices.list_delivery_statuses(store, get_notice_id(bulletin.id)),
        **_render_release(context, bulletin, warnings, f"/console/bulletins/{bulletin.id}"),
    )


def get_bulletin_map_file(context: RequestContext) -> Response:
    bulletin = bulletins.load_bulletin(context.store, context.request.path_params["id"])
    return _create_map_file_response(context, bulletin)


def get_public_file(context: RequestContext) -> Response:
    files = context.state.site.get_files(context.store, context.now)
    return create_file_response(files, context.request.path_params["name"])


def _render_release(
    context: RequestContext, bulletin: Bulletin, warnings: Sequence[AlertRecord], page_path: str
) -> dict[str, object]:
    language = context.get_text("language", context.settings.alerts.languages[0])
    map_fragment = _find_map(context, bulletin, language).render_fragment(context, f"{page_path}/{language}/")
    # The warnings' text takes most of the time, so it is rendered only in the language that is shown.
    alert_settings = context.settings.alerts.model_copy(update={"languages": (language,)})
    settings = context.settings.model_copy(update={"alerts": alert_settings})
    release = create_release(bulletin, warnings, None, settings, bulletin.day)
    content = render_template("content.html.j2", release, settings, language, map_fragment)
    return {"language": language, "public_content": Markup(content)}


def _create_map_file_response(context: RequestContext, bulletin: Bulletin) -> Response:
    parameters = context.request.path_params
    return _find_map(context, bulletin, parameters["language"]).create_file_response(parameters["name"])


def _find_map(context: RequestContext, bulletin: Bulletin, language: str) -> PageMap:
    """Raises `InputError` if `language` is not configured."""
    languages = context.settings.alerts.languages
    if language not in languages:
        raise InputError(f"Choose one of the languages {', '.join(languages)}.")
    return PageMap(find_bulletin_map(context.store, context.settings, bulletin), language, bulletin.day)


def _build_draft(context: RequestContext) -> BulletinDraft:
    return build_draft(context.store, context.settings, context.guidance, context.now)


def _get_entry_key(context: RequestContext) -> EntryKey:
    return context.request.query_params.get("zone", ""), context.get_text("pollutant"), context.get_date("day")


def _start_draft(context: RequestContext) -> None:
    """Base a new draft on the guidance that the form showed, so that a change while it was open is reported."""
    seen = context.state.load_earlier_guidance(context.store, context.settings, context.get_integer("issue"))
    actions.start_draft(context.action, context.guidance.days[0], seen, context.user_name)
