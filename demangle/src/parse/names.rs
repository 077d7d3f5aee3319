//! The names of functions, variables and classes, with their scopes.

use super::Parser;
use super::templates::at_declaration;
use crate::memory::Memory;
use crate::tree::{Id, Node, Qualifiers};
use crate::{builtins, operators};

impl<M: Memory> Parser<'_, M> {
    pub(super) fn name(&mut self) -> Option<Id> {
        Some(self.qualified_name()?.0)
    }

    /// A name, and the qualifiers that it has if it is a member function's.
    pub(super) fn qualified_name(&mut self) -> Option<(Id, Qualifiers)> {
        match self.input.peek() {
            b'N' => self.nested_name(),
            b'Z' => self.deeper(Self::local_name),
            _ => Some((self.unscoped_name()?.0, Qualifiers::NONE)),
        }
    }

    /// A name outside any scope but `std`, and whether it is a mere back reference.
    pub(super) fn unscoped_name(&mut self) -> Option<(Id, bool)> {
        let scope = if self.input.eat_all(b"St") { self.add(Node::Fixed("std")) } else { None };
        let (name, is_known) = self.name_part(scope)?;
        if self.input.peek() != b'I' {
            return Some((name, is_known));
        }
        if !is_known {
            self.remember(name)?;
        }
        Some((self.instance_of(name)?, false))
    }

    fn nested_name(&mut self) -> Option<(Id, Qualifiers)> {
        self.input.skip(1);
        let mut qualifiers = self.cv_qualifiers().with(self.reference_qualifier());
        if self.input.eat(b'H') {
            qualifiers = qualifiers.with(Qualifiers::EXPLICIT_OBJECT);
        }
        let mut scope = if self.input.eat_all(b"St") { self.add(Node::Fixed("std")) } else { None };
        loop {
            let (name, is_known) = match (self.input.peek(), scope) {
                (b'I', Some(template)) if !matches!(self.tree[template], Node::Template(..)) => {
                    (self.instance_of(template)?, false)
                }
                (b'T', None) => (self.template_parameter()?, false),
                (b'D', None) if matches!(self.input.ahead(1), b't' | b'T') => (self.type_()?, true),
                _ => self.name_part(scope)?,
            };
            if self.input.eat(b'E') {
                return Some((name, qualifiers));
            }
            if !is_known {
                self.remember(name)?;
            }
            // This marks a variable whose initializer holds the lambda that follows.
            self.input.eat(b'M');
            scope = Some(name);
        }
    }

    /// The next part of a name joined to its scope, and whether it is a mere back reference.
    #[inline]
    fn name_part(&mut self, scope: Option<Id>) -> Option<(Id, bool)> {
        let mut module = None;
        if self.input.peek() == b'S' {
            let known = self.substitution()?;
            match self.tree[known] {
                Node::Module { .. } => module = Some(known),
                _ if scope.is_some() => return None,
                _ if self.input.peek() == b'B' => return Some((self.abi_tags(known)?, false)),
                _ => return Some((known, true)),
            }
        }
        let name = self.unqualified_name(module)?;
        Some((scope.map_or(Some(name), |scope| self.tree.add(Node::Nested(scope, name)))?, false))
    }

    fn local_name(&mut self) -> Option<(Id, Qualifiers)> {
        self.input.skip(1);
        let function = self.encoding()?;
        self.input.expect(b'E')?;
        let (entity, qualifiers) = if self.input.eat(b's') {
            (self.add(Node::Fixed("string literal"))?, Qualifiers::NONE)
        } else if self.input.peek() == b'd' && matches!(self.input.ahead(1), b'_' | b'0'..=b'9') {
            self.input.skip(1);
            let number = self.input.ordinal()?;
            let argument = self.add(Node::Numbered("default arg", number))?;
            let (entity, qualifiers) = self.qualified_name()?;
            (self.add(Node::Nested(argument, entity))?, qualifiers)
        } else {
            self.qualified_name()?
        };
        self.discriminator();
        Some((self.add(Node::Local(function, entity))?, qualifiers))
    }

    /// Passes the number that tells apart a function's entities of one name, which is not spelled.
    fn discriminator(&mut self) {
        let digits = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let length = match self.input.rest() {
            [b'_', b'_', rest @ ..] if digits(rest) > 0 && rest.get(digits(rest)) == Some(&b'_') => {
                digits(rest) + 3
            }
            // Older compilers wrote any number of digits, which is plain only at the end.
            [b'_', rest @ ..] if !rest.is_empty() && digits(rest) == rest.len() => rest.len() + 1,
            [b'_', b'0'..=b'9', ..] => 2,
            _ => 0,
        };
        self.input.skip(length);
    }

    #[inline]
    pub(super) fn unqualified_name(&mut self, module: Option<Id>) -> Option<Id> {
        let name = if module.is_none() && self.input.peek().is_ascii_digit() {
            self.source_name()?
        } else {
            self.unusual_name(module)?
        };
        if self.input.peek() == b'B' { self.abi_tags(name) } else { Some(name) }
    }

    fn unusual_name(&mut self, module: Option<Id>) -> Option<Id> {
        let module = self.module(module)?;
        let is_friend = self.input.eat(b'F');
        let is_static = self.input.eat(b'L');
        let mut name = match self.input.peek_pair() {
            [b'0'..=b'9', _] => self.source_name()?,
            [b'a'..=b'z', _] => self.operator_name()?,
            [b'D', b'C'] => {
                self.input.skip(2);
                let names = self.list_to_end(Self::source_name)?;
                self.add(Node::Bindings(names))?
            }
            [b'C' | b'D', _] => self.structor()?,
            [b'U', b'l'] => self.deeper(Self::lambda)?,
            [b'U', kind @ (b't' | b'b')] => {
                self.input.skip(2);
                let number = self.input.ordinal()?;
                self.add(Node::Numbered(if kind == b't' { "unnamed type" } else { "block" }, number))?
            }
            _ => return None,
        };
        if is_static {
            self.discriminator();
        }
        if let Some(module) = module {
            name = self.add(Node::InModule(name, module))?;
        }
        if is_friend { self.add(Node::Wrapped(&("", "[friend]"), name)) } else { Some(name) }
    }

    #[inline]
    pub(super) fn source_name(&mut self) -> Option<Id> {
        let span = self.input.identifier()?;
        self.class_name = match self.input.text(span).strip_prefix(b"_GLOBAL_") {
            Some([b'.' | b'_' | b'$', b'N', ..]) => self.add(Node::Fixed("(anonymous namespace)")),
            _ => self.add(Node::Source(span)),
        };
        self.class_name
    }

    fn abi_tags(&mut self, mut name: Id) -> Option<Id> {
        while self.input.eat(b'B') {
            let tag = self.input.identifier()?;
            let tag = self.add(Node::Source(tag))?;
            name = self.add(Node::Tagged(name, tag))?;
        }
        Some(name)
    }

    /// The C++20 module that is named here, if any, as a part of `parent`.
    pub(super) fn module(&mut self, mut parent: Option<Id>) -> Option<Option<Id>> {
        while self.input.eat(b'W') {
            let is_partition = self.input.eat(b'P');
            let name = self.input.identifier()?;
            let name = self.add(Node::Source(name))?;
            let module = self.add(Node::Module { parent, name, is_partition })?;
            parent = Some(self.remember(module)?);
        }
        Some(parent)
    }

    fn structor(&mut self) -> Option<Id> {
        let destroys = self.input.take()? == b'D';
        let is_inherited = !destroys && self.input.eat(b'I');
        self.input.take().filter(|variant| (b'0'..=b'5').contains(variant))?;
        if is_inherited {
            self.type_()?;
        }
        self.add(Node::Structor { class: self.class_name?, destroys })
    }

    pub(super) fn operator_name(&mut self) -> Option<Id> {
        match self.input.take_pair()? {
            [b'c', b'v'] => {
                let outer = core::mem::replace(&mut self.in_conversion, true);
                let target = self.type_()?;
                self.in_conversion = outer;
                self.add(Node::Conversion(target))
            }
            [b'l', b'i'] => self.wrap(&("operator\"\" ", ""), Self::source_name),
            [b'v', b'0'..=b'9'] => self.wrap(&("operator ", ""), Self::source_name),
            code => self.add(Node::Operator(operators::by_code(code)?.0)),
        }
    }

    pub(super) fn lambda(&mut self) -> Option<Id> {
        self.input.skip(2);
        let declarations = self.list(|input| !at_declaration(input), Self::declaration)?;
        self.requires_clause()?;
        let parameters = self.parameters()?;
        self.requires_clause()?;
        self.input.expect(b'E')?;
        let number = self.input.ordinal()?;
        self.add(Node::Lambda { declarations, parameters, number })
    }

    /// A reference to an earlier part of the name, or to a class of the standard library.
    fn substitution(&mut self) -> Option<Id> {
        self.input.skip(1);
        if !self.input.peek().is_ascii_lowercase() {
            let index = self.input.sequence_index()?;
            return self.scratch.substitutions.get(index as usize).copied();
        }
        let class = builtins::abbreviation(self.input.take()?)?;
        self.class_name = self.add(Node::Fixed(class.template));
        // `std::string::basic_string` would not look like a constructor.
        let in_full = matches!(self.input.peek_pair(), [b'C', b'1'..=b'5'] | [b'D', b'0'..=b'5']);
        self.add(Node::Abbreviation { class, in_full })
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_refuses, assert_spells};

    #[test]
    fn scopes_tags_and_modules_are_read() {
        assert_spells(
            "_ZN12_GLOBAL__N_14openEv (anonymous namespace)::open()
             _ZL4openv open()
             _ZNVKO3Box4openEv Box::open() const volatile &&
             _ZN3BoxB2v2C1B3newEv Box[abi:v2]::Box[abi:new]()
             _ZN3BoxW4toysWP4wood4openEv Box::open@toys:wood()
             _ZDC4left5rightE [left, right]",
        );
    }

    #[test]
    fn local_entities_follow_their_function() {
        assert_spells(
            "_ZZ4openiE3lid open(int)::lid
             _ZZ4openiE3lid__12_ open(int)::lid
             _ZZ4openiEs_0 open(int)::string literal
             _ZZ4openiEd0_NKUlvE_clEv open(int)::{default arg#2}::{lambda()#1}::operator()() const
             _ZZ4openIiEvvEN3Lid4shutEv open<int>()::Lid::shut()
             _ZNK3boxMUliE0_clEi box::{lambda(int)#2}::operator()(int) const
             _ZN3BoxUt0_4openEv Box::{unnamed type#2}::open()",
        );
    }

    #[test]
    fn operators_and_constructors_are_named() {
        assert_spells(
            "_ZN3BoxpLERKS_ Box::operator+=(Box const&)
             _ZdaPv operator delete[](void*)
             _Zli3_cme operator\"\" _cm(long double)
             _ZNK3BoxcvPKcEv Box::operator char const*() const
             _ZN3BoxcvT_IiEEv Box::operator int<int>()
             _ZN3BoxI3LidED0Ev Box<Lid>::~Box()
             _ZN3BoxC2IiEET_ Box::Box<int>(int)
             _ZN3BoxCI13LidEi Box::Lid(int)",
        );
    }

    #[test]
    fn the_standard_library_has_abbreviations() {
        assert_spells(
            "_Z4copySsRSiRSoRSd copy(std::string, std::istream&, std::ostream&, std::iostream&)
             _ZNSaIcEC1Ev std::allocator<char>::allocator()
             _ZNSoD1Ev std::basic_ostream<char, std::char_traits<char> >::~basic_ostream()
             _ZNSt3mapIiiE5clearEv std::map<int, int>::clear()",
        );
    }

    #[test]
    fn newer_names_are_read() {
        assert_spells(
            "_ZNH3Box4openERS_ Box::open(this Box&)
             _ZN3BoxF4swapERS_ Box::swap[friend](Box&)
             _Z7größev größe()",
        );
    }

    /// GNU's tools count it twice, and so name the wrong type for each later one.
    #[test]
    fn an_unnamed_type_is_one_back_reference() {
        assert_spells("_Z4packN3BoxUt_ERlS1_ pack(Box::{unnamed type#1}, long&, long&)");
    }

    #[test]
    fn a_reference_to_nothing_is_refused() {
        assert_refuses(&["_Z4openS_", "_ZN3Box4openES0_", "_ZC1v", "_ZNE", "_ZN3BoxSaE", "_Z3grö"]);
    }
}
