//! The parts of names.

use super::Printer;
use super::templates::Parameters;
use crate::memory::Memory;
use crate::operators;
use crate::tree::{Id, List, Node};

impl<M: Memory> Printer<'_, M> {
    #[inline(never)]
    pub(super) fn name(&mut self, id: Id) -> Option<()> {
        match self.tree[id] {
            Node::Abbreviation { class, in_full } => {
                self.text("std::")?;
                self.text(if in_full { class.template } else { class.usual })?;
                self.text(if in_full && !self.is_short { class.arguments } else { "" })
            }
            Node::Local(function, entity) => {
                self.function(function, false)?;
                self.between("::", entity, "")
            }
            // GNU's tools give a local function its return type only if it is the whole symbol.
            Node::Function { name, .. } => self.function(id, !matches!(self.tree[name], Node::Local(..))),
            Node::Tagged(name, _) | Node::EnableIf(name, _) if self.is_short => self.node(name),
            Node::Tagged(name, tag) => {
                self.node(name)?;
                self.between("[abi:", tag, "]")
            }
            Node::EnableIf(function, conditions) => {
                self.node(function)?;
                self.list_between(" [enable_if:", conditions, "]")
            }
            Node::InModule(name, module) => {
                self.node(name)?;
                self.between("@", module, "")
            }
            Node::Module { parent: None, name, .. } => self.node(name),
            Node::Module { parent: Some(parent), name, is_partition } => {
                self.node(parent)?;
                self.between(if is_partition { ":" } else { "." }, name, "")
            }
            Node::Operator(operator) => {
                self.text(if operators::is_word(operator) { "operator " } else { "operator" })?;
                self.text(operator)
            }
            Node::Conversion(target) => self.conversion(target),
            Node::Structor { class, destroys } => self.between(if destroys { "~" } else { "" }, class, ""),
            Node::Lambda { declarations, parameters, number } => {
                self.lambda(declarations, parameters, number)
            }
            Node::Numbered(what, number) => {
                self.text("{")?;
                self.text(what)?;
                self.ordinal(number)
            }
            Node::Bindings(names) => self.list_between("[", names, "]"),
            Node::Wrapped(&(before, after), inner) => self.between(before, inner, after),
            Node::ConstructionVtable { base, derived } => {
                self.between("construction vtable for ", base, "-in-")?;
                self.node(derived)
            }
            Node::Temporary(name, number) => {
                self.text("reference temporary #")?;
                self.number(number)?;
                self.between(" for ", name, "")
            }
            Node::Declaration { declared, is_pack } => self.declaration(declared, is_pack),
            _ => self.expression(id),
        }
    }

    fn ordinal(&mut self, number: u32) -> Option<()> {
        self.text("#")?;
        self.number(number)?;
        self.text("}")
    }

    fn lambda(&mut self, declarations: List, parameters: List, number: u32) -> Option<()> {
        self.text("{lambda")?;
        if !self.is_short {
            let (outside, context_uses) = (self.context, self.context_uses);
            self.context.parameters = Parameters::OfLambda(declarations);
            self.lambda_declarations(declarations)?;
            self.list_between("(", parameters, ")")?;
            // A lambda makes its own context, so it reads the same everywhere.
            self.context = outside;
            self.context_uses = context_uses;
        }
        self.ordinal(number)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::assert_spells;

    #[test]
    fn a_lambda_names_its_own_parameters() {
        assert_spells(
            "_ZZ1fvENKUlT_RT0_E_clIicEEDaS_S1_ auto f()::{lambda(auto:1, auto:2&)#1}::operator()<int, char>(int, char&) const
             _ZZ1fvENKUlDpOT_E_clIJiEEEDaS1_ auto f()::{lambda((auto:1&&)...)#1}::operator()<int>(int&&) const
             _ZZ1fvENKUlTyTniTtTyETpTyT_E_clIiEEDav auto f()::{lambda<typename $T0, int $N1, template<typename> class $TT2, typename... $T3>($T0)#1}::operator()<int>() const",
        );
    }

    #[test]
    fn a_constrained_lambda_names_its_concept() {
        assert_spells(
            "_ZZ1fvENKUlTk5SmallT_E_clIiEEDaS_ auto f()::{lambda<Small $T0>($T0)#1}::operator()<int>(int) const
             _ZZ1fvENKUlT_Q5SmallIS_EE_clIiEEDaS_ auto f()::{lambda(auto:1)#1}::operator()<int>(int) const",
        );
    }
}
