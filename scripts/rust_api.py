"""Lists the public Rust API, one fact a line, from the JSON that rustdoc 1.89 writes.

usage: rust_api.py FOLDER [RELEASED]...
  FOLDER    holds the JSON of each crate
  RELEASED  earlier listings, oldest first. Where a type has several public paths, the one that is listed there is used.

A later release breaks no program if it keeps every line. So a line leaves out what a caller cannot see,
such as private modules and the names of parameters and lifetimes. It includes what a caller would lose by
an addition, such as all the variants of an enum that is not `#[non_exhaustive]`.
"""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROMISED_CRATES = [
    "symidx_reader",
    "symidx_builder",
    "symidx_symbolizer",
    "symidx_trace",
    "symidx_export",
    "symidx_demangle",
]
UNSTABLE_TRAITS = {"Freeze", "StructuralPartialEq"}

Json = Any
# Where an item is defined, private modules included.
Definition = tuple[str, ...]


def tagged(value: Json) -> tuple[str, Json]:
    """The name and the contents of an enum's value, as serde writes it."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def listed(items: Iterable[str], start: str, end: str = "") -> str:
    text = ", ".join(items)
    return f"{start}{text}{end}" if text else ""


def with_numbered_lifetimes(line: str) -> str:
    lifetime = re.compile(r"'(?!static\b|_\b)\w+")
    uses = lifetime.findall(line)
    shared = [name for name in dict.fromkeys(uses) if uses.count(name) > 1]
    line = lifetime.sub(lambda use: f"'{shared.index(use[0])}" if use[0] in shared else "'_", line)
    return line.replace("&'_ ", "&")


class Crate:
    def __init__(self, file: Path) -> None:
        self.json = json.loads(file.read_bytes())
        self.ids = {tuple(entry["path"]): id for id, entry in self.json["paths"].items() if id in self.json["index"]}

    def item(self, id: int | str | None) -> "Item":
        return Item(self, self.json["index"][str(id)])

    def definition(self, id: int) -> Definition:
        return tuple(self.json["paths"][str(id)]["path"])


@dataclass
class Item:
    crate: Crate
    json: Json

    def __post_init__(self) -> None:
        self.name = self.json["name"]
        self.kind, self.inner = tagged(self.json["inner"])
        self.is_exhaustive = "#[non_exhaustive]" not in self.json["attrs"]

    def children(self, ids: Iterable[int | None]) -> list["Item"]:
        return [self.crate.item(id) for id in ids if str(id) in self.crate.json["index"]]


def public_items(crates: dict[str, Crate], module: Item, path: str) -> Iterator[tuple[str, Item]]:
    """Each path by which a program can name something in a module."""
    for item in module.children(module.inner["items"]):
        name, is_glob = item.name, False
        if item.kind == "use":
            name, is_glob, id = item.inner["name"], item.inner["is_glob"], item.inner["id"]
            if own := item.children([id]):
                item = own[0]
            else:
                definition = item.crate.definition(id)
                if definition[0] not in crates:
                    continue
                home = crates[definition[0]]
                item = home.item(home.ids[definition])
        if item.kind == "module":
            yield from public_items(crates, item, path if is_glob else f"{path}::{name}")
        else:
            yield f"{path}::{name}", item


@dataclass
class Speller:
    """Writes the types and signatures of one crate much as Rust does."""

    crate: Crate
    public_paths: dict[Definition, str]
    own_type: str = "Self"

    def path(self, path: Json) -> str:
        definition = self.crate.definition(path["id"])
        is_standard = definition[0] in ("core", "alloc", "std")
        name = self.public_paths.get(definition) or f"{definition[1 if is_standard else 0]}::{definition[-1]}"
        return name + self.arguments(path["args"])

    def arguments(self, arguments: Json) -> str:
        match tagged(arguments or "none"):
            case "angle_bracketed", {"args": plain, "constraints": constraints}:
                bound = [f"{one['name']} = {self.binding(one['binding'])}" for one in constraints]
                return listed([*map(self.argument, plain), *bound], "<", ">")
            case "parenthesized", {"inputs": inputs, "output": output}:
                return f"({', '.join(map(self.type, inputs))}){self.output(output)}"
        return ""

    def argument(self, argument: Json) -> str:
        kind, value = tagged(argument)
        return self.type(value) if kind == "type" else str(value["expr"] if kind == "const" else value)

    def binding(self, binding: Json) -> str:
        kind, value = tagged(binding)
        return self.argument(value) if kind == "equality" else self.bounds(value)

    def output(self, output: Json) -> str:
        return f" -> {self.type(output)}" if output else ""

    def bounds(self, bounds: Json) -> str:
        return " + ".join(sorted(map(self.bound, bounds)))

    def bound(self, bound: Json) -> str:
        kind, value = tagged(bound)
        if kind == "trait_bound":
            return ("?" if value["modifier"] == "maybe" else "") + self.path(value["trait"])
        return f"use<{', '.join(tagged(one)[1] for one in value)}>" if kind == "use" else str(value)

    def type(self, type: Json) -> str:
        match tagged(type):
            case "generic", "Self":
                return self.own_type
            case "generic" | "primitive", str(name):
                return name
            case "resolved_path", path:
                return self.path(path)
            case "borrowed_ref", {"lifetime": lifetime, "is_mutable": is_mutable, "type": target}:
                return "&" + (f"{lifetime} " if lifetime else "") + "mut " * bool(is_mutable) + self.type(target)
            case "tuple", members:
                return f"({', '.join(map(self.type, members))})"
            case "slice", element:
                return f"[{self.type(element)}]"
            case "array", {"type": element, "len": length}:
                return f"[{self.type(element)}; {length}]"
            case "impl_trait", bounds:
                return f"impl {self.bounds(bounds)}"
            case "dyn_trait", {"traits": traits, "lifetime": lifetime}:
                names = sorted(self.path(one["trait"]) for one in traits)
                return f"dyn {' + '.join(names + [lifetime] * bool(lifetime))}"
            case "qualified_path", {"self_type": owner, "name": name}:
                return f"{self.type(owner)}::{name}"
        # Nothing released has any other kind of type, so it needs no readable spelling.
        return json.dumps(type)

    def requirements(self, *generics: Json) -> str:
        """The bounds on type parameters, whether they stand in angle brackets or after `where`."""
        pairs = []
        for one in generics:
            for parameter in one["params"]:
                kind, value = tagged(parameter["kind"])
                if kind == "type" and not value["is_synthetic"]:
                    pairs += [(parameter["name"], bound) for bound in value["bounds"]]
            for kind, value in map(tagged, one["where_predicates"]):
                if kind == "bound_predicate":
                    pairs += [(self.type(value["type"]), bound) for bound in value["bounds"]]
        return listed(sorted(f"{name}: {self.bound(bound)}" for name, bound in pairs), " where ")


def describe_function(spell: Speller, path: str, function: Json, *outer_generics: Json) -> Iterator[str]:
    inputs = ", ".join("self: " * (name == "self") + spell.type(type) for name, type in function["sig"]["inputs"])
    qualifiers = "".join(f"{word} " for word in ("async", "unsafe") if function["header"][f"is_{word}"])
    requirements = spell.requirements(*outer_generics, function["generics"])
    yield f"{path}: {qualifiers}fn({inputs}){spell.output(function['sig']['output'])}{requirements}"
    if function["header"]["is_const"]:
        yield f"{path}: const"


def describe_fields(spell: Speller, path: str, owner: Item) -> Iterator[str]:
    """Of a struct or of a variant."""
    shape, value = tagged(owner.inner["kind"])
    ids = value if shape == "tuple" else value["fields"] if value else []
    fields = owner.children(ids)
    yield f"{path}: {owner.kind}"
    yield from (f"{path}.{field.name}: {spell.type(field.inner)}" for field in fields)
    has_private_fields = None in ids or (isinstance(value, dict) and value["has_stripped_fields"])
    if owner.is_exhaustive and not has_private_fields:
        yield f"{path}: has only ({', '.join(sorted(field.name for field in fields))})"


def describe_impl(spell: Speller, path: str, block: Item) -> Iterator[str]:
    impl, trait = block.inner, block.inner["trait"]
    if impl["blanket_impl"] or impl["is_negative"] or (trait and trait["path"] in UNSTABLE_TRAITS):
        return
    spell = Speller(spell.crate, spell.public_paths, spell.type(impl["for"]))
    members = block.children(impl["items"])
    if trait:
        definition = spell.crate.definition(trait["id"])
        if definition[0].startswith("symidx_") and definition not in spell.public_paths:
            return
        types = (f"{one.name} = {spell.type(one.inner['type'])}" for one in members if one.kind == "assoc_type")
        requirements = spell.requirements(impl["generics"])
        yield f"{spell.own_type}: impl {spell.path(trait)}{listed(types, ' with ')}{requirements}"
        return
    for member in members:
        if member.kind == "function":
            yield from describe_function(spell, f"{path}::{member.name}", member.inner, impl["generics"])
        else:
            yield f"{path}::{member.name}: {spell.type(member.inner['type'])}"


def describe(spell: Speller, path: str, item: Item) -> Iterator[str]:
    match item.kind:
        case "function":
            yield from describe_function(spell, path, item.inner)
        case "struct":
            yield from describe_fields(spell, path, item)
        case "enum":
            variants = item.children(item.inner["variants"])
            yield f"{path}: enum"
            for variant in variants:
                yield from describe_fields(spell, f"{path}::{variant.name}", variant)
            if item.is_exhaustive:
                yield f"{path}: has only ({', '.join(sorted(variant.name for variant in variants))})"
        case "trait":
            methods = [member for member in item.children(item.inner["items"]) if member.kind == "function"]
            required = sorted(method.name for method in methods if not method.inner["has_body"])
            yield f"{path}: trait {spell.bounds(item.inner['bounds'])} that requires ({', '.join(required)})"
            for method in methods:
                yield from describe_function(spell, f"{path}::{method.name}", method.inner)
        case "type_alias" | "constant" | "static":
            yield f"{path}: {item.kind} {spell.type(item.inner['type'])}"
        case _:
            yield f"{path}: {item.kind}"
    if item.kind in ("struct", "enum"):
        for block in item.children(item.inner["impls"]):
            yield from describe_impl(spell, path, block)


def main(folder: str, *released_listings: str) -> None:
    crates = {file.stem: Crate(file) for file in Path(folder).glob("symidx_*.json")}
    roots = {name: crates[name].item(crates[name].json["root"]) for name in PROMISED_CRATES}
    items = [found for name, root in roots.items() for found in public_items(crates, root, name)]

    # The earliest release that has a type decides its spelling.
    released_paths = [
        {line.split(": ")[0] for line in Path(listing).read_text().splitlines()} for listing in released_listings
    ]
    public_paths: dict[Definition, str] = {}
    for path, item in sorted(items, key=lambda found: [found[0] not in paths for paths in released_paths]):
        public_paths.setdefault(item.crate.definition(item.json["id"]), path)

    lines = (line for path, item in items for line in describe(Speller(item.crate, public_paths), path, item))
    print(*sorted(set(map(with_numbered_lifetimes, lines))), sep="\n")


main(*sys.argv[1:])
