//! Whole symbols: a function with its types, and the compiler's own tables and clones.

use super::Printer;
use super::templates::Parameters;
use crate::memory::Memory;
use crate::tree::{Id, Node, Qualifiers};

impl<M: Memory> Printer<'_, M> {
    pub(super) fn symbol(&mut self, id: Id) -> Option<()> {
        match self.tree[id] {
            Node::Function { .. } => self.function(id, true),
            Node::Clone(original, suffix) => {
                self.deeper(|printer| printer.symbol(original))?;
                if self.is_short {
                    return Some(());
                }
                self.text(" [clone ")?;
                self.source(suffix)?;
                self.text("]")
            }
            _ => self.node(id),
        }
    }

    /// A function that is not whole has no return type or constraint, as suits the scope of a local name.
    #[inline(never)]
    pub(super) fn function(&mut self, id: Id, is_whole: bool) -> Option<()> {
        let Node::Function { name, signature, requires } = self.tree[id] else { return self.node(id) };
        let Node::Signature(signature) = self.tree[signature] else { return None };
        if self.is_short {
            return self.node(name);
        }
        let outside = self.context;
        let inside =
            self.tree.as_template(name).map_or(Some(outside), |(_, arguments)| self.open_scope(arguments))?;
        let suffixes = self.scratch.suffixes.len();
        if let Some(result) = signature.result.filter(|_| is_whole) {
            self.within(inside, |printer| printer.result_type(result))?;
        }
        self.node(name)?;
        self.context = inside;
        self.parameters_and_qualifiers(signature)?;
        self.close_declarator(suffixes)?;
        if let Some(condition) = requires.filter(|_| is_whole) {
            if !self.is_only_template(name) {
                self.context.parameters = Parameters::Unknown;
            }
            self.between(" requires ", condition, "")?;
        }
        self.context = outside;
        Some(())
    }

    /// A constraint numbers the parameters of enclosing templates too. Their arguments cannot be told from
    /// the name, since a partial specialization's differ from the class's.
    fn is_only_template(&mut self, name: Id) -> bool {
        let Node::Template(mut scope, _) = self.tree[name] else { return false };
        while let Node::Nested(outer, _) = self.tree[scope] {
            self.steps += 1;
            scope = outer;
        }
        !matches!(self.tree[scope], Node::Template(..) | Node::Local(..))
    }

    /// The name of a function that has no qualifiers.
    pub(super) fn plain_function_name(&self, id: Id) -> Option<Id> {
        let Node::Function { name, signature, .. } = self.tree[id] else { return None };
        matches!(self.tree[signature], Node::Signature(signature) if signature.qualifiers == Qualifiers::NONE)
            .then_some(name)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_shortens, assert_spells};

    #[test]
    fn a_function_as_a_scope_has_no_return_type_or_constraint() {
        assert_spells(
            "_ZThn8_N3Box4openIiEEvv non-virtual thunk to void Box::open<int>()
             _ZZ4openIiEvvE3lid open<int>()::lid
             _ZZ4openIiEvvQ5SmallIT_EE3lid open<int>()::lid
             _ZZ4mainENKUlT_E_clIiEEDaS_ auto main::{lambda(auto:1)#1}::operator()<int>(int) const",
        );
    }

    #[test]
    fn a_constraint_in_a_class_template_keeps_its_parameters() {
        assert_spells(
            "_ZN3BoxIiE4openEvQ5SmallIT_E Box<int>::open() requires Small<T>
             _ZN3BoxIiE3putIcEEvT_Q4AddsIT_TL0__E void Box<int>::put<char>(char) requires Adds<T, TL0_>",
        );
    }

    #[test]
    fn the_short_form_is_the_name_alone() {
        assert_shortens(
            "_ZNK4toys3BoxIiE3putB2v2IcEEPFvvET_.cold toys::Box::put
             _ZZ4openIiEvT_ENKUlicE0_clEic open::{lambda#2}::operator()
             _ZN3BoxltIiEEbT_ Box::operator<
             _ZN3BoxcvT_IiEEv Box::operator int
             _ZNSsC1Ev std::basic_string::basic_string
             _ZThn8_N3BoxIiED1Ev non-virtual thunk to Box::~Box
             _ZTV3BoxIiE vtable for Box
             _Z4pickIiEvT_Q5SmallIS0_E pick",
        );
    }
}
