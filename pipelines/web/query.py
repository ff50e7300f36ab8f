"""Strict query strings. FastAPI ignores an unknown parameter, and takes the last value of a repeated one."""

from fastapi import HTTPException, Request

from ..text import suggest_close_match


async def validate_query(request: Request) -> None:
    """Respond with 422 if a query parameter is unknown to the route, repeated or empty."""
    declared_names = [parameter.alias for parameter in request.scope["route"].dependant.query_params]
    for name in request.query_params:
        values = request.query_params.getlist(name)
        if name not in declared_names:
            accepted = ", ".join(declared_names) or "no parameters"
            hint = suggest_close_match(name, declared_names)
            raise HTTPException(422, f"Unknown query parameter {name!r}. This path takes {accepted}.{hint}")
        if len(values) > 1:
            raise HTTPException(422, f"The query parameter {name!r} is given {len(values)} times. Give it once.")
        if not values[0]:
            raise HTTPException(422, f"The query parameter {name!r} has no value.")
