//! Spells a tree as GNU's tools do. A method gives `None` at a limit, or if the name makes no sense.

use crate::memory::{Memory, Stack, Text};
use crate::tree::{Id, List, Node, Span, Tree};
use crate::{Form, limits};
use core::fmt::Write;
use templates::{Context, Scope};
use types::Suffix;

mod expressions;
mod names;
mod symbols;
mod templates;
mod types;

#[derive(Debug, Default)]
pub struct Scratch<M: Memory> {
    /// For each node, where the output has it, if it reads the same everywhere.
    spelled: M::List<Span, { limits::NODES }>,
    scopes: M::List<Scope, { limits::OPEN }>,
    suffixes: M::List<Suffix, { limits::OPEN }>,
}

struct Printer<'a, M: Memory> {
    name: &'a str,
    tree: &'a Tree<M>,
    scratch: &'a mut Scratch<M>,
    out: &'a mut M::Text,
    /// Where in `out` this name starts.
    start: usize,
    /// Where in `out` the latest empty pack stands.
    empty_pack_at: usize,
    is_short: bool,
    depth: u32,
    steps: u32,
    context: Context,
    /// How often the spelling has depended on the context.
    context_uses: u32,
}

pub fn print<M: Memory>(
    name: &str,
    tree: &Tree<M>,
    root: Id,
    form: Form,
    scratch: &mut Scratch<M>,
    out: &mut M::Text,
) -> Option<()> {
    scratch.spelled.cut(0);
    scratch.spelled.add_all(core::iter::repeat_n(Span::default(), tree.node_count()))?;
    scratch.scopes.cut(0);
    scratch.suffixes.cut(0);
    let mut printer = Printer {
        name,
        tree,
        scratch,
        start: out.len(),
        out,
        empty_pack_at: 0,
        is_short: form == Form::Short,
        depth: 0,
        steps: 0,
        context: Context::default(),
        context_uses: 0,
    };
    printer.symbol(root)?;
    printer.step()
}

impl<M: Memory> Printer<'_, M> {
    #[inline]
    fn text(&mut self, text: &str) -> Option<()> {
        self.out.write_str(text).ok()
    }

    #[inline]
    fn source(&mut self, span: Span) -> Option<()> {
        self.text(self.name.get(span.range())?)?;
        self.step()
    }

    fn number(&mut self, number: impl Into<u64>) -> Option<()> {
        write!(self.out, "{}", number.into()).ok()
    }

    fn length(&self) -> usize {
        self.out.len() - self.start
    }

    fn last_byte(&self) -> u8 {
        self.out.bytes().last().copied().unwrap_or(0)
    }

    #[inline]
    fn step(&mut self) -> Option<()> {
        self.steps += 1;
        (self.steps <= limits::STEPS && self.length() <= limits::LENGTH).then_some(())
    }

    /// Every recursion passes through here.
    #[inline]
    fn deeper<T>(&mut self, visit: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.depth == limits::DEPTH {
            return None;
        }
        self.step()?;
        self.depth += 1;
        let result = visit(self);
        self.depth -= 1;
        result
    }

    fn node(&mut self, id: Id) -> Option<()> {
        match self.tree[id] {
            Node::Source(span) => self.source(span),
            Node::Fixed(text) => self.text(text),
            Node::Builtin(builtin) => self.text(builtin.name),
            _ => self.copy_or_spell(id),
        }
    }

    /// Most of a long name is back references, so copying their text saves most of the work.
    #[inline]
    fn copy_or_spell(&mut self, id: Id) -> Option<()> {
        let known = self.scratch.spelled[id.index()].range();
        if !known.is_empty() {
            self.out.add_own(self.start + known.start..self.start + known.end)?;
            return self.step();
        }
        let (start, context_uses) = (self.length(), self.context_uses);
        self.deeper(|printer| printer.spell(id))?;
        if self.context_uses == context_uses {
            self.scratch.spelled[id.index()] = Span::new(start..self.length());
        }
        Some(())
    }

    #[inline]
    fn spell(&mut self, id: Id) -> Option<()> {
        match self.tree[id] {
            Node::Nested(scope, name) => {
                self.node(scope)?;
                self.text("::")?;
                self.node(name)
            }
            Node::Template(template, arguments) => self.instance(template, arguments),
            Node::Pack(arguments) => self.list(arguments),
            Node::Expansion(pattern) => self.expansion(pattern),
            Node::Parameter { .. }
            | Node::Qualified(..)
            | Node::Pointer(_)
            | Node::Reference { .. }
            | Node::MemberPointer { .. }
            | Node::Modified(..)
            | Node::Array { .. }
            | Node::Signature(_) => self.type_(id),
            _ => self.name(id),
        }
    }

    fn between(&mut self, before: &str, id: Id, after: &str) -> Option<()> {
        self.text(before)?;
        self.node(id)?;
        self.text(after)
    }

    /// Items with commas between them. An empty pack gets no comma.
    fn list(&mut self, list: List) -> Option<()> {
        let start = self.out.len();
        for &item in &self.tree[list] {
            self.step()?;
            let before_comma = self.out.len();
            if before_comma > start {
                self.text(", ")?;
            }
            let after_comma = self.out.len();
            self.node(item)?;
            if self.out.len() == after_comma {
                self.out.cut(before_comma);
                self.empty_pack_at = before_comma;
            }
        }
        Some(())
    }

    fn list_between(&mut self, before: &str, list: List, after: &str) -> Option<()> {
        self.text(before)?;
        self.list(list)?;
        self.text(after)
    }
}
