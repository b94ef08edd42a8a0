"""The fingerprint of each of a study's configurations."""

from dataclasses import dataclass

from sstudy.definition.design import Design
from sstudy.definition.grid import Configuration
from sstudy.fingerprint.parts import Fingerprinter, Parts, fingerprint_of
from sstudy.fingerprint.settings import changed_settings


@dataclass(frozen=True)
class Code:
    """The fingerprint of each configuration, and the parts behind each distinct fingerprint."""

    fingerprints: list[str]
    parts: dict[str, Parts]
    fingerprinter: Fingerprinter


def code_of(design: Design) -> Code:
    """Fingerprint the code as it is now; a notebook may have redefined a helper."""
    depends_on = design.options.depends_on
    if not isinstance(depends_on, list | tuple):
        depends_on = [depends_on]
    fingerprinter = Fingerprinter(design.function, list(depends_on))
    shared = fingerprinter.shared_parts()
    shared |= {"the seed": str(design.seed), "the paired factors": repr(design.paired)}
    shared |= {"'s ".join(key): repr(value) for key, value in changed_settings().items()}
    of_level = {
        at: fingerprinter.parts_of({f"level {level.factor}={level.label!r}": level.value})
        for at, level in enumerate(design.grid.levels)
        if level.is_object
    }
    of_objects: dict[Configuration, str] = {}
    code = Code([], {}, fingerprinter)
    for configuration in design.grid.configurations:
        objects = tuple([at for at in configuration if at in of_level])
        if objects not in of_objects:
            parts = shared | {k: v for at in objects for k, v in of_level[at].items()}
            of_objects[objects] = fingerprint_of(parts)
            code.parts[of_objects[objects]] = parts
        code.fingerprints.append(of_objects[objects])
    return code
