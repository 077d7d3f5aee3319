//! Template arguments, and what parameters and packs stand for.
//!
//! A parameter is looked up as it is spelled, not as it is parsed. A back reference to `T_` means the first
//! argument of the function in which the reference stands, which may not be where `T_` was written.

use super::Printer;
use crate::memory::{Memory, Stack, Text};
use crate::tree::{Declared, Id, List, Node};

/// The arguments of a function template.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scope {
    arguments: List,
    /// What parameters mean within those arguments.
    outer: Parameters,
}

/// What template parameters stand for.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Parameters {
    #[default]
    None,
    /// The arguments of the scope at this index.
    Bound(u32),
    /// These declarations, and after them the lambda's `auto` parameters.
    OfLambda(List),
    /// The name does not say, so they are spelled `T`, `T0` and so on.
    Unknown,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Context {
    pub parameters: Parameters,
    /// Which element of a pack is being expanded.
    pub element: Option<u32>,
    /// The arguments of the template whose name is being spelled, for a conversion operator to use.
    pub own_arguments: List,
}

impl<M: Memory> Printer<'_, M> {
    /// The context in which parameters stand for these arguments.
    pub(super) fn open_scope(&mut self, arguments: List) -> Option<Context> {
        if matches!(self.context.parameters, Parameters::OfLambda(_)) {
            return Some(self.context);
        }
        let index = self.scratch.scopes.len() as u32;
        self.scratch.scopes.add(Scope { arguments, outer: self.context.parameters })?;
        Some(Context { parameters: Parameters::Bound(index), ..self.context })
    }

    pub(super) fn within<T>(&mut self, context: Context, visit: impl FnOnce(&mut Self) -> T) -> T {
        let outside = core::mem::replace(&mut self.context, context);
        let result = visit(self);
        self.context = outside;
        result
    }

    #[inline]
    pub(super) fn instance(&mut self, template: Id, arguments: List) -> Option<()> {
        let outer = core::mem::replace(&mut self.context.own_arguments, arguments);
        self.node(template)?;
        self.context.own_arguments = outer;
        if self.is_short {
            return Some(());
        }
        if self.last_byte() == b'<' {
            self.text(" ")?;
        }
        self.text("<")?;
        self.list(arguments)?;
        // GNU's tools part two closing brackets, unless an empty pack stands between them.
        if self.last_byte() == b'>' && self.empty_pack_at != self.out.len() {
            self.text(" ")?;
        }
        self.text(">")
    }

    pub(super) fn conversion(&mut self, target: Id) -> Option<()> {
        let arguments = self.context.own_arguments;
        let context = if arguments.is_empty() { self.context } else { self.open_scope(arguments)? };
        self.within(context, |printer| printer.between("operator ", target, ""))
    }

    /// The argument of a parameter, packs left whole, and what parameters mean within it.
    fn argument(&mut self, id: Id) -> Option<(Id, Parameters)> {
        let Node::Parameter { level, index } = self.tree[id] else { return None };
        self.context_uses += 1;
        let (Parameters::Bound(scope), 0) = (self.context.parameters, level) else { return None };
        let scope = self.scratch.scopes[scope as usize];
        Some((*self.tree[scope.arguments].get(index as usize)?, scope.outer))
    }

    /// What a parameter stands for here, and the context to spell that in.
    pub(super) fn resolve(&mut self, id: Id) -> Option<(Id, Context)> {
        let (mut argument, parameters) = self.argument(id)?;
        if let (Node::Pack(elements), Some(element)) = (self.tree[argument], self.context.element) {
            argument = *self.tree[elements].get(element as usize)?;
        }
        Some((argument, Context { parameters, ..Context::default() }))
    }

    /// Spells a parameter that has no argument.
    pub(super) fn unresolved_parameter(&mut self, level: u32, index: u32) -> Option<()> {
        match self.context.parameters {
            Parameters::OfLambda(declarations) => match self.tree[declarations].get(index as usize) {
                Some(&declaration) => self.declared_name(declaration, index),
                None => {
                    self.text("auto:")?;
                    self.number(u64::from(index) + 1)
                }
            },
            Parameters::None | Parameters::Bound(_) if level == 0 => None,
            _ => {
                self.text("T")?;
                if level > 0 {
                    self.text("L")?;
                    self.number(level - 1)?;
                    self.text("_")?;
                }
                index.checked_sub(1).map_or(Some(()), |index| self.number(index))
            }
        }
    }

    /// The size of the first pack that a pattern mentions, if it mentions one.
    pub(super) fn pack_size(&mut self, pattern: Id) -> Option<Option<u32>> {
        if let Some((argument, _)) = self.argument(pattern) {
            let Node::Pack(elements) = self.tree[argument] else { return Some(None) };
            return Some(Some(self.tree[elements].len() as u32));
        }
        let tree = self.tree;
        let (children, list) = tree[pattern].children();
        for &child in children.iter().flatten().chain(&tree[list]) {
            if let Some(size) = self.deeper(|printer| printer.pack_size(child))? {
                return Some(Some(size));
            }
        }
        Some(None)
    }

    #[inline(never)]
    pub(super) fn expansion(&mut self, pattern: Id) -> Option<()> {
        let Some(size) = self.pack_size(pattern)? else {
            self.operand(pattern)?;
            return self.text("...");
        };
        for element in 0..size {
            if element > 0 {
                self.text(", ")?;
            }
            self.within(Context { element: Some(element), ..self.context }, |printer| printer.node(pattern))?;
        }
        Some(())
    }

    pub(super) fn argument_count(&mut self, arguments: List) -> Option<()> {
        let mut count = 0u64;
        for &argument in &self.tree[arguments] {
            self.step()?;
            count += match self.tree[argument] {
                Node::Expansion(pattern) => u64::from(self.pack_size(pattern)?.unwrap_or(0)),
                _ => 1,
            };
        }
        self.number(count)
    }

    pub(super) fn lambda_declarations(&mut self, declarations: List) -> Option<()> {
        for (index, &declaration) in (0..).zip(&self.tree[declarations]) {
            self.between(if index == 0 { "<" } else { ", " }, declaration, " ")?;
            self.declared_name(declaration, index)?;
        }
        self.text(if declarations.is_empty() { "" } else { ">" })
    }

    pub(super) fn declaration(&mut self, declared: Declared, is_pack: bool) -> Option<()> {
        match declared {
            Declared::Type => self.text("typename")?,
            Declared::Constrained(id) | Declared::Value(id) => self.node(id)?,
            Declared::Template(parameters) => self.list_between("template<", parameters, "> class")?,
        }
        self.text(if is_pack { "..." } else { "" })
    }

    /// The mangled name does not say what a parameter was called.
    fn declared_name(&mut self, declaration: Id, index: u32) -> Option<()> {
        self.text(match self.tree[declaration] {
            Node::Declaration { declared: Declared::Value(_), .. } => "$N",
            Node::Declaration { declared: Declared::Template(_), .. } => "$TT",
            _ => "$T",
        })?;
        self.number(index)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_refuses, assert_spells};

    #[test]
    fn brackets_are_kept_apart() {
        assert_spells(
            "_Z1fI3BoxIiEEvv void f<Box<int> >()
             _ZN3BoxlsIiEEvT_ void Box::operator<< <int>(int)
             _Z1fI3BoxIiEJEEvv void f<Box<int>>()
             _Z1fIJEEv3BoxIJS0_IiEDpT_EE void f<>(Box<Box<int>>)",
        );
    }

    #[test]
    fn packs_are_expanded_in_step() {
        assert_spells(
            "_Z1fIJiRcEEvDpOT_ void f<int, char&>(int&&, char&)
             _Z1fIJicEJlsEEvDp4PairIT_T0_E void f<int, char, long, short>(Pair<int, long>, Pair<char, short>)
             _Z1fIJicEEvDp4PairIT_JDpS1_EE void f<int, char>(Pair<int, int, char>, Pair<char, int, char>)
             _Z1fIJicEEDTsZT_Ev decltype (2) f<int, char>()
             _Z1fIJicEEDTsPlDpT_EEv decltype (3) f<int, char>()",
        );
    }

    #[test]
    fn an_empty_pack_leaves_no_comma() {
        assert_spells(
            "_Z1fIJEEvDpT_ void f<>()
             _Z1fIJEiEvDpT_T0_ void f<int>(int)
             _Z1fIiJEcEviDpT0_c void f<int, char>(int, char)",
        );
    }

    /// `run` takes a `Lid&&`. GNU's and LLVM's tools say `int&&`, which is what `open` takes.
    #[test]
    fn a_back_reference_to_a_parameter_is_to_the_enclosing_functions() {
        assert_spells(
            "_Z3runIZ4openIiEvOT_E3LidEvS2_ void run<open<int>(int&&)::Lid>(open<int>(int&&)::Lid&&)",
        );
    }

    #[test]
    fn a_parameter_without_an_argument_is_refused() {
        assert_refuses(&["_Z1fT_", "_Z1fIiEvT0_", "_Z1fIT_EvT_", "_Z1fIJicEJlEEvDp4PairIT_T0_E"]);
    }
}
