"""For the manual's reference: documents the functions that Lanewise makes as it is imported.

Griffe reads source, in which `add = _binary(...)` is a variable with no docstring.
"""

import inspect
from typing import Any

import griffe

import lanewise


class LiveDocstrings(griffe.Extension):  # type: ignore[misc]
    def on_package(self, *, pkg: griffe.Module, **kwargs: Any) -> None:
        pkg.docstring = None  # or it would head each group of names
        for name in vars(lanewise)["__all__"]:
            member, live = pkg[name], getattr(lanewise, name)
            if member.is_attribute and callable(live):
                parameters = (
                    griffe.Parameter(each.name, kind=griffe.ParameterKind[each.kind.name.lower()])
                    for each in inspect.signature(live).parameters.values()
                )
                pkg.members[name] = griffe.Function(
                    name,
                    parameters=griffe.Parameters(*parameters),
                    docstring=griffe.Docstring(live.__doc__),
                    parent=pkg,
                )
