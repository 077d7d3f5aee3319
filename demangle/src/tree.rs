//! A parsed name. Nodes lie in one vector and refer to earlier ones, so a back reference is just an ID.

use crate::builtins::{Abbreviation, Builtin};
use crate::limits;
use crate::memory::{Memory, Stack};
use core::num::NonZeroU32;
use core::ops::{Index, Range};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Id(NonZeroU32);

impl Id {
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// A stretch of the mangled name, or of the output.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    /// The limit on length keeps both ends within 32 bits.
    pub fn new(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

/// Nodes in a row, such as parameters.
#[derive(Clone, Copy, Debug, Default)]
pub struct List(Span);

impl List {
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }
}

/// What qualifies a type or a member function.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Qualifiers(u8);

impl Qualifiers {
    pub const NONE: Self = Self(0);
    pub const CONST: Self = Self(1);
    pub const VOLATILE: Self = Self(2);
    pub const RESTRICT: Self = Self(4);
    pub const LVALUE: Self = Self(8);
    pub const RVALUE: Self = Self(16);
    pub const TRANSACTION_SAFE: Self = Self(32);
    /// The first parameter is declared with `this`.
    pub const EXPLICIT_OBJECT: Self = Self(64);

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Signature {
    pub result: Option<Id>,
    pub parameters: List,
    pub qualifiers: Qualifiers,
    /// `noexcept` or `throw(...)`.
    pub exceptions: Option<Id>,
}

/// What declares a template parameter.
#[derive(Clone, Copy, Debug)]
pub enum Declared {
    Type,
    /// A type that satisfies this concept.
    Constrained(Id),
    /// A value of this type.
    Value(Id),
    /// A template with these parameters.
    Template(List),
}

/// The text on either side of a node.
pub type Around = &'static (&'static str, &'static str);

#[derive(Clone, Copy, Debug)]
pub enum Node {
    // Whole symbols.
    Function {
        name: Id,
        signature: Id,
        requires: Option<Id>,
    },
    /// `[enable_if:...]` after a function.
    EnableIf(Id, List),
    Clone(Id, Span),
    ConstructionVtable {
        base: Id,
        derived: Id,
    },
    Temporary(Id, u32),

    // Names.
    Source(Span),
    Fixed(&'static str),
    Abbreviation {
        class: &'static Abbreviation,
        in_full: bool,
    },
    Nested(Id, Id),
    /// An entity inside a function.
    Local(Id, Id),
    Tagged(Id, Id),
    Module {
        parent: Option<Id>,
        name: Id,
        is_partition: bool,
    },
    InModule(Id, Id),
    Operator(&'static str),
    Conversion(Id),
    Structor {
        class: Id,
        destroys: bool,
    },
    Lambda {
        declarations: List,
        parameters: List,
        number: u32,
    },
    /// `{unnamed type#1}`, `{parm#1}` and the like.
    Numbered(&'static str, u32),
    Bindings(List),
    Wrapped(Around, Id),

    // Templates.
    Template(Id, List),
    Parameter {
        level: u32,
        index: u32,
    },
    Declaration {
        declared: Declared,
        is_pack: bool,
    },
    Pack(List),
    Expansion(Id),
    /// `sizeof...` of a parameter.
    PackSize(Id),
    /// `sizeof...` of arguments that are known.
    ArgumentCount(List),

    // Types.
    Builtin(&'static Builtin),
    Qualified(Id, Qualifiers),
    Pointer(Id),
    Reference {
        target: Id,
        is_rvalue: bool,
    },
    MemberPointer {
        class: Id,
        member: Id,
    },
    /// A type, and a word after it such as `_Complex`.
    Modified(Id, Id),
    Array {
        element: Id,
        size: Option<Id>,
    },
    Signature(Signature),

    // Expressions.
    Literal {
        of_type: Id,
        value: Span,
        is_negative: bool,
    },
    Prefix(&'static str, Id),
    Postfix(&'static str, Id),
    Binary(Around, Id, Id),
    Infix([u8; 2], Id, Id),
    Conditional(Id, Id, Id),
    Call(Id, List),
    /// `(a, b)`
    Arguments(List),
    Cast {
        to: Id,
        operand: Id,
    },
    NamedCast(&'static &'static str, Id, Id),
    Braces(Option<Id>, List),
    /// `.field=value`, `[index]=value` or `[first ... last]=value`
    Designated {
        designator: Id,
        value: Id,
    },
    New {
        placement: List,
        of_type: Id,
        initializer: Option<Id>,
    },
    Fold {
        operator: [u8; 2],
        left: Option<Id>,
        right: Option<Id>,
    },
    Requires {
        parameters: List,
        requirements: List,
    },
}

impl Node {
    /// What a pack expansion searches for its pack.
    pub fn children(self) -> ([Option<Id>; 3], List) {
        let none = List::default();
        match self {
            Self::Source(_)
            | Self::Fixed(_)
            | Self::Abbreviation { .. }
            | Self::Module { .. }
            | Self::Operator(_)
            | Self::Structor { .. }
            | Self::Numbered(..)
            | Self::Bindings(_)
            | Self::Parameter { .. }
            | Self::Declaration { .. }
            | Self::Builtin(_)
            | Self::Clone(..)
            | Self::ConstructionVtable { .. }
            | Self::Temporary(..)
            | Self::EnableIf(..) => ([None; 3], none),
            // These have parameters of their own, or expand their packs themselves.
            Self::Lambda { .. } | Self::Expansion(_) => ([None; 3], none),
            Self::Function { name: only, .. }
            | Self::Tagged(only, _)
            | Self::InModule(only, _)
            | Self::Conversion(only)
            | Self::Wrapped(_, only)
            | Self::PackSize(only)
            | Self::Qualified(only, _)
            | Self::Pointer(only)
            | Self::Reference { target: only, .. }
            | Self::Literal { of_type: only, .. }
            | Self::Prefix(_, only)
            | Self::Postfix(_, only) => ([Some(only), None, None], none),
            Self::Nested(first, second)
            | Self::Local(first, second)
            | Self::MemberPointer { class: first, member: second }
            | Self::Modified(first, second)
            | Self::Binary(_, first, second)
            | Self::Infix(_, first, second)
            | Self::Cast { to: first, operand: second }
            | Self::NamedCast(_, first, second)
            | Self::Designated { designator: first, value: second } => {
                ([Some(first), Some(second), None], none)
            }
            Self::Conditional(first, second, third) => ([Some(first), Some(second), Some(third)], none),
            Self::Array { element, size } => ([size, Some(element), None], none),
            Self::Fold { left, right, .. } => ([left, right, None], none),
            Self::Template(first, list) | Self::Call(first, list) => ([Some(first), None, None], list),
            Self::Pack(list)
            | Self::ArgumentCount(list)
            | Self::Arguments(list)
            | Self::Requires { requirements: list, .. } => ([None; 3], list),
            Self::Braces(of_type, list) => ([of_type, None, None], list),
            Self::New { placement, of_type, initializer } => ([Some(of_type), initializer, None], placement),
            Self::Signature(signature) => {
                ([signature.result, signature.exceptions, None], signature.parameters)
            }
        }
    }
}

#[derive(Debug, Default)]
pub struct Tree<M: Memory> {
    nodes: M::List<Node, { limits::NODES }>,
    lists: M::List<Id, { limits::NODES }>,
}

impl<M: Memory> Tree<M> {
    pub fn clear(&mut self) {
        self.nodes.cut(0);
        self.lists.cut(0);
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    #[inline]
    pub fn add(&mut self, node: Node) -> Option<Id> {
        let id = Id(NonZeroU32::MIN.saturating_add(self.nodes.len() as u32));
        self.nodes.add(node).map(|()| id)
    }

    pub fn add_list(&mut self, items: &[Id]) -> Option<List> {
        let start = self.lists.len();
        self.lists.add_all(items.iter().copied())?;
        Some(List(Span::new(start..self.lists.len())))
    }

    /// The template arguments of the entity that a name ends in, and the template.
    pub fn as_template(&self, mut name: Id) -> Option<(Id, List)> {
        for _ in 0..limits::DEPTH {
            match self[name] {
                Node::Template(template, arguments) => return Some((template, arguments)),
                Node::Local(_, entity) => name = entity,
                Node::Nested(scope, entity) if matches!(self[scope], Node::Numbered(..)) => name = entity,
                _ => break,
            }
        }
        None
    }

    /// The last part of a name, without its tags or module.
    pub fn last_part(&self, mut name: Id) -> Node {
        for _ in 0..limits::DEPTH {
            match self[name] {
                Node::Nested(_, part) | Node::Tagged(part, _) | Node::InModule(part, _) => name = part,
                _ => break,
            }
        }
        self[name]
    }
}

impl<M: Memory> Index<Id> for Tree<M> {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.index()]
    }
}

impl<M: Memory> Index<List> for Tree<M> {
    type Output = [Id];

    fn index(&self, list: List) -> &[Id] {
        &self.lists[list.0.range()]
    }
}
