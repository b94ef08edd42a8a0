"""Sets a study, with its code as it is now, beside what a store holds of it."""

from collections.abc import Mapping, Sequence
from functools import cache

from sstudy.definition.design import Design
from sstudy.fingerprint.code import Code, code_of, edits_since_first_release
from sstudy.store.configurations import changed_parts
from sstudy.store.database import Database
from sstudy.store.plans import Plan
from sstudy.store.registration import Registration
from sstudy.versions import RULES_PART


def registration_of(database: Database, design: Design, code: Code) -> Registration:
    fingerprints = dict(zip(design.grid.keys, code.fingerprints, strict=True))

    @cache
    def by_first_rules() -> tuple[Code, dict[str, int]]:
        positions = {key: position for position, key in enumerate(design.grid.keys)}
        return code_of(design, first_release=True), positions

    def edits(stored: Mapping[str, str], key: str) -> set[str]:
        if RULES_PART in stored:
            return changed_parts(stored, code.parts[fingerprints[key]])
        earlier, positions = by_first_rules()
        return edits_since_first_release(stored, earlier, positions[key])

    return Registration(database, design.name, fingerprints, code.parts, edits)


def plan_of(design: Design, code: Code, ids: Sequence[int]) -> Plan:
    groups: dict[str, list[int]] = {}
    if design.precision:
        for configuration, at in zip(design.grid.configurations, ids, strict=True):
            groups.setdefault(design.key_without(design.all_paired, configuration), []).append(at)
    places = {fingerprint: at for at, fingerprint in enumerate(sorted(code.parts))}
    return Plan(
        study=design.name,
        factors=list(design.grid.factors),
        paired=design.all_paired,
        volatile=list(design.volatile),
        seed=design.seed,
        give_up_after=design.give_up_after * (design.block or 1),
        configurations=list(ids),
        replications=design.replications,
        fingerprints=list(places),
        code=[places[one] for one in code.fingerprints] if len(places) > 1 else [],
        shared=code.shared,
        precision=design.precision,
        is_elementwise=True,
        groups=list(groups.values()),
    )
