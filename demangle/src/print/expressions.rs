//! Expressions. GNU's tools ignore precedence, and put every operand but a name in parentheses.

use super::Printer;
use super::templates::Context;
use crate::builtins::LiteralStyle;
use crate::memory::Memory;
use crate::operators;
use crate::tree::{Id, List, Node, Span};

impl<M: Memory> Printer<'_, M> {
    #[inline(never)]
    pub(super) fn expression(&mut self, id: Id) -> Option<()> {
        match self.tree[id] {
            Node::Literal { of_type, value, is_negative } => self.literal(of_type, value, is_negative),
            Node::Prefix(operator, operand) => self.prefix(operator, operand),
            Node::Postfix(operator, operand) => {
                self.operand(operand)?;
                self.text(operator)
            }
            Node::Infix(code, left, right) => self.infix(code, left, right),
            Node::Binary(&(middle, end), left, right) => {
                self.node(left)?;
                self.between(middle, right, end)
            }
            Node::Conditional(condition, if_true, if_false) => {
                self.operand(condition)?;
                self.text("?")?;
                self.operand(if_true)?;
                self.text(" : ")?;
                self.operand(if_false)
            }
            Node::Call(callee, arguments) => {
                self.operand(if let Node::Function { name, .. } = self.tree[callee] {
                    name
                } else {
                    callee
                })?;
                self.list_between("(", arguments, ")")
            }
            Node::Arguments(arguments) => self.list_between("(", arguments, ")"),
            Node::Cast { to, operand } => {
                self.between("(", to, ")")?;
                self.operand(operand)
            }
            Node::NamedCast(cast, to, operand) => {
                self.text(cast)?;
                self.between("<", to, ">")?;
                self.between("(", operand, ")")
            }
            Node::Braces(of_type, items) => {
                if let Some(of_type) = of_type {
                    self.node(of_type)?;
                }
                self.list_between("{", items, "}")
            }
            Node::Designated { designator, value } => {
                self.node(designator)?;
                if matches!(self.tree[value], Node::Designated { .. }) {
                    return self.node(value);
                }
                self.text("=")?;
                self.operand(value)
            }
            Node::New { placement, of_type, initializer } => {
                self.text("new ")?;
                if !placement.is_empty() {
                    self.list_between("(", placement, ") ")?;
                }
                self.node(of_type)?;
                initializer.map_or(Some(()), |initializer| self.operand(initializer))
            }
            Node::Fold { operator, left, right } => self.fold(operators::by_code(operator)?.0, left, right),
            Node::Requires { parameters, requirements } => self.requires(parameters, requirements),
            Node::PackSize(pack) => match self.pack_size(pack)? {
                Some(size) => self.number(size),
                None => self.between("sizeof...(", pack, ")"),
            },
            Node::ArgumentCount(arguments) => self.argument_count(arguments),
            _ => None,
        }
    }

    pub(super) fn operand(&mut self, id: Id) -> Option<()> {
        match self.tree[id] {
            Node::Source(_)
            | Node::Fixed(_)
            | Node::Nested(..)
            | Node::Numbered(..)
            | Node::Braces(..)
            | Node::Arguments(_) => self.node(id),
            _ => self.between("(", id, ")"),
        }
    }

    fn prefix(&mut self, operator: &str, operand: Id) -> Option<()> {
        self.text(operator)?;
        self.text(if operators::is_word(operator) { " " } else { "" })?;
        match self.plain_function_name(operand) {
            Some(name) if operator == "&" && matches!(self.tree[name], Node::Nested(..)) => self.node(name),
            _ => self.operand(operand),
        }
    }

    fn infix(&mut self, code: [u8; 2], left: Id, right: Id) -> Option<()> {
        let operator = operators::by_code(code)?.0;
        // A bare `>` would seem to end the template's arguments.
        let (before, after) = if operator == ">" { ("(", ")") } else { ("", "") };
        self.text(before)?;
        self.operand(left)?;
        if operator == "[]" {
            return self.between("[", right, "]");
        }
        self.text(operator)?;
        self.operand(right)?;
        self.text(after)
    }

    fn fold(&mut self, operator: &str, left: Option<Id>, right: Option<Id>) -> Option<()> {
        self.within(Context { element: None, ..self.context }, |printer| {
            printer.text("(")?;
            if let Some(left) = left {
                printer.operand(left)?;
                printer.text(operator)?;
            }
            printer.text("...")?;
            if let Some(right) = right {
                printer.text(operator)?;
                printer.operand(right)?;
            }
            printer.text(")")
        })
    }

    fn requires(&mut self, parameters: List, requirements: List) -> Option<()> {
        self.text("requires ")?;
        if !parameters.is_empty() {
            self.list_between("(", parameters, ") ")?;
        }
        self.text("{")?;
        for &requirement in &self.tree[requirements] {
            self.between(" ", requirement, ";")?;
        }
        self.text(" }")
    }

    fn literal(&mut self, of_type: Id, value: Span, is_negative: bool) -> Option<()> {
        let style = if let Node::Builtin(builtin) = self.tree[of_type] {
            builtin.literal
        } else {
            LiteralStyle::Cast
        };
        let (before, after) = match (style, self.name.get(value.range())?) {
            (LiteralStyle::Bool, "0") if !is_negative => return self.text("false"),
            (LiteralStyle::Bool, "1") if !is_negative => return self.text("true"),
            (LiteralStyle::Suffix(suffix), _) => ("", suffix),
            (LiteralStyle::Bits, _) => ("[", "]"),
            _ => ("", ""),
        };
        if !matches!(style, LiteralStyle::Suffix(_)) {
            self.between("(", of_type, ")")?;
        }
        self.text(if is_negative { "-" } else { "" })?;
        self.text(before)?;
        self.source(value)?;
        self.text(after)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::assert_spells;

    #[test]
    fn literals_show_their_types() {
        assert_spells(
            "_Z1fILin1ELj2ELm3ELx4ELb1ELb0EEvv void f<-1, 2u, 3ul, 4ll, true, false>()
             _Z1fILc65EL4Kind2ELf3f800000EEvv void f<(char)65, (Kind)2, (float)[3f800000]>()
             _Z1fILDnELPi0EEvv void f<decltype(nullptr), (int*)0>()",
        );
    }

    #[test]
    fn operands_other_than_names_are_in_parentheses() {
        assert_spells(
            "_Z1fIiEDTplfp_mlLi2ET_Ei decltype ({parm#1}+((2)*(int))) f<int>(int)
             _Z1fIiEDTgtfp_Li1EEi decltype (({parm#1}>(1))) f<int>(int)
             _Z1fIiEDTqufp_pp_fp_mmfp_Ei decltype ({parm#1}?(++{parm#1}) : ({parm#1}--)) f<int>(int)
             _Z1fIiEDTixfp_stT_EPi decltype ({parm#1}[sizeof (int)]) f<int>(int*)
             _Z1fIiEDTszfp_Ei decltype (sizeof {parm#1}) f<int>(int)
             _Z1fIXadL_ZN3Box4openEvEEEvv void f<&Box::open>()
             _Z1fIXadL_ZNK3Box4openEvEEEvv void f<&(Box::open() const)>()
             _Z1fIiEDTclL_Z4openiEfp_EEi decltype (open({parm#1})) f<int>(int)",
        );
    }

    #[test]
    fn folds_keep_their_dots() {
        assert_spells(
            "_Z1fIJicEEDTflplfp_EDpT_ decltype ((...+{parm#1})) f<int, char>(int, char)
             _Z1fIJicEEDTfraafp_EDpT_ decltype (({parm#1}&&...)) f<int, char>(int, char)
             _Z1fIJicEEDTfLplLi0Efp_EDpT_ decltype (((0)+...+{parm#1})) f<int, char>(int, char)",
        );
    }
}
