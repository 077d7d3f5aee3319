//! Reads a mangled name into a tree, in one pass. Each method reads one production of the ABI's grammar,
//! and gives `None` if the text does not fit it.

use crate::limits;
use crate::memory::{Memory, Stack};
use crate::tree::{Around, Id, List, Node, Tree};
use cursor::Cursor;

mod cursor;
mod expressions;
mod names;
mod symbols;
mod templates;
mod types;
mod unresolved;

/// Compilers disagree on how to mangle `A<T>::x` in an expression, and a name does not say who wrote it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// An `E` ends the scopes.
    Standard,
    /// The scope is a type, with no `E` after it.
    Gcc,
}

#[derive(Debug, Default)]
pub struct Scratch<M: Memory> {
    /// What `S_`, `S0_` and so on refer to.
    substitutions: M::List<Id, { limits::NODES }>,
    /// The items of the lists that are still open.
    items: M::List<Id, { limits::OPEN }>,
}

pub struct Parsed {
    pub root: Option<Id>,
    /// Whether another dialect might read the name differently.
    pub depends_on_dialect: bool,
}

struct Parser<'a, M: Memory> {
    input: Cursor<'a>,
    tree: &'a mut Tree<M>,
    scratch: &'a mut Scratch<M>,
    depth: u32,
    dialect: Dialect,
    depends_on_dialect: bool,
    /// What a constructor or destructor would be called here.
    class_name: Option<Id>,
    /// In `operator T<int>`, the arguments are the operator's and not `T`'s.
    in_conversion: bool,
}

pub fn parse<M: Memory>(
    name: &str,
    dialect: Dialect,
    tree: &mut Tree<M>,
    scratch: &mut Scratch<M>,
) -> Parsed {
    tree.clear();
    scratch.substitutions.cut(0);
    scratch.items.cut(0);
    let mut parser = Parser {
        input: Cursor::new(name),
        tree,
        scratch,
        depth: 0,
        dialect,
        depends_on_dialect: false,
        class_name: None,
        in_conversion: false,
    };
    let root = if name.len() <= limits::LENGTH { parser.symbol() } else { None };
    Parsed { root, depends_on_dialect: parser.depends_on_dialect }
}

impl<M: Memory> Parser<'_, M> {
    #[inline]
    fn add(&mut self, node: Node) -> Option<Id> {
        self.tree.add(node)
    }

    fn wrap(&mut self, around: Around, read: fn(&mut Self) -> Option<Id>) -> Option<Id> {
        let inner = read(self)?;
        self.add(Node::Wrapped(around, inner))
    }

    /// Every cycle of the grammar passes through here.
    #[inline]
    fn deeper<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.depth == limits::DEPTH {
            return None;
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// Reads items until `ends` says so.
    #[inline]
    fn list(
        &mut self,
        ends: impl Fn(&mut Cursor<'_>) -> bool,
        item: impl Fn(&mut Self) -> Option<Id>,
    ) -> Option<List> {
        let start = self.scratch.items.len();
        while !ends(&mut self.input) {
            let item = item(self)?;
            self.scratch.items.add(item)?;
        }
        let list = self.tree.add_list(&self.scratch.items[start..]);
        self.scratch.items.cut(start);
        list
    }

    /// Reads items, and the `E` after them.
    fn list_to_end(&mut self, item: fn(&mut Self) -> Option<Id>) -> Option<List> {
        self.list(|input| input.eat(b'E'), item)
    }

    /// Lets later parts of the name refer back to a node.
    fn remember(&mut self, id: Id) -> Option<Id> {
        self.scratch.substitutions.add(id).map(|()| id)
    }
}
