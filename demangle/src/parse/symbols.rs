//! Whole symbols: functions, variables, the compiler's own tables and thunks, and clones of them.

use super::Parser;
use crate::memory::Memory;
use crate::tree::{Id, Node, Signature, Span};

impl<M: Memory> Parser<'_, M> {
    pub(super) fn symbol(&mut self) -> Option<Id> {
        if !self.input.eat_all(b"_Z") {
            return None;
        }
        let mut symbol = self.encoding()?;
        while self.input.peek() == b'.' {
            let suffix = self.clone_suffix()?;
            symbol = self.add(Node::Clone(symbol, suffix))?;
        }
        self.input.rest().is_empty().then_some(symbol)
    }

    /// A word and the numbers after it, such as `.isra.0`.
    fn clone_suffix(&mut self) -> Option<Span> {
        let start = self.input.position();
        self.input.skip(1);
        if self.input.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'_').is_empty() {
            return None;
        }
        while let [b'.', b'0'..=b'9', rest @ ..] = self.input.rest() {
            // A hash may start with a digit, and is a word of its own.
            if rest.iter().find(|byte| !byte.is_ascii_digit()).is_some_and(|&after| after != b'.') {
                break;
            }
            self.input.skip(1);
            self.input.digits();
        }
        Some(Span::new(start..self.input.position()))
    }

    pub(super) fn encoding(&mut self) -> Option<Id> {
        self.deeper(|parser| match parser.input.peek() {
            b'G' | b'T' => parser.special_name(),
            _ => parser.function_or_variable(),
        })
    }

    fn function_or_variable(&mut self) -> Option<Id> {
        let (name, qualifiers) = self.qualified_name()?;
        if matches!(self.input.peek(), 0 | b'E' | b'.') {
            return Some(name);
        }
        let conditions =
            if self.input.eat_all(b"Ua9enable_if") { Some(self.template_arguments()?) } else { None };
        let result = if self.has_result_type(name) { Some(self.type_()?) } else { None };
        let parameters = self.parameters()?;
        let requires = self.requires_clause()?;
        let signature =
            self.add(Node::Signature(Signature { result, parameters, qualifiers, exceptions: None }))?;
        let function = self.add(Node::Function { name, signature, requires })?;
        conditions.map_or(Some(function), |conditions| self.add(Node::EnableIf(function, conditions)))
    }

    fn has_result_type(&self, name: Id) -> bool {
        self.tree.as_template(name).is_some_and(|(template, _)| {
            !matches!(self.tree.last_part(template), Node::Structor { .. } | Node::Conversion(_))
        })
    }

    fn special_name(&mut self) -> Option<Id> {
        match &self.input.take_pair()? {
            b"TV" => self.wrap(&("vtable for ", ""), Self::type_),
            b"TT" => self.wrap(&("VTT for ", ""), Self::type_),
            b"TI" => self.wrap(&("typeinfo for ", ""), Self::type_),
            b"TS" => self.wrap(&("typeinfo name for ", ""), Self::type_),
            b"TF" => self.wrap(&("typeinfo fn for ", ""), Self::type_),
            b"TH" => self.wrap(&("TLS init function for ", ""), Self::name),
            b"TW" => self.wrap(&("TLS wrapper function for ", ""), Self::name),
            b"TA" => self.wrap(&("template parameter object for ", ""), Self::template_argument),
            b"GV" => self.wrap(&("guard variable for ", ""), Self::name),
            b"GA" => self.wrap(&("hidden alias for ", ""), Self::encoding),
            b"GI" => self.wrap(&("initializer for module ", ""), |parser| parser.module(None)?),
            b"GT" if self.input.eat(b't') => self.wrap(&("transaction clone for ", ""), Self::encoding),
            b"GT" if self.input.eat(b'n') => self.wrap(&("non-transaction clone for ", ""), Self::encoding),
            b"Th" => {
                self.call_offset(b'h')?;
                self.wrap(&("non-virtual thunk to ", ""), Self::encoding)
            }
            b"Tv" => {
                self.call_offset(b'v')?;
                self.wrap(&("virtual thunk to ", ""), Self::encoding)
            }
            b"Tc" => {
                for _ in 0..2 {
                    let kind = self.input.take()?;
                    self.call_offset(kind)?;
                }
                self.wrap(&("covariant return thunk to ", ""), Self::encoding)
            }
            b"TC" => {
                let derived = self.type_()?;
                self.call_offset(b'h')?;
                let base = self.type_()?;
                self.add(Node::ConstructionVtable { base, derived })
            }
            b"GR" => {
                let name = self.name()?;
                // Older compilers left the number out.
                let number = if self.input.rest().is_empty() { 0 } else { self.input.sequence_index()? };
                self.add(Node::Temporary(name, number))
            }
            _ => None,
        }
    }

    /// Passes the offsets by which a thunk adjusts `this`, which are not spelled.
    fn call_offset(&mut self, kind: u8) -> Option<()> {
        let count = match kind {
            b'h' => 1,
            b'v' => 2,
            _ => return None,
        };
        for _ in 0..count {
            self.input.offset();
            self.input.expect(b'_')?;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_refuses, assert_spells};

    #[test]
    fn tables_and_thunks_say_what_they_are_for() {
        assert_spells(
            "_ZTV3Box vtable for Box
             _ZTT3Box VTT for Box
             _ZTIPK3Box typeinfo for Box const*
             _ZTS3Box typeinfo name for Box
             _ZTC3Box16_3Lid construction vtable for Lid-in-Box
             _ZThn8_N3Box4openEv non-virtual thunk to Box::open()
             _ZTv0_n24_N3BoxD1Ev virtual thunk to Box::~Box()
             _ZTch0_v8_n16_N3Box4copyEv covariant return thunk to Box::copy()
             _ZGVZ4mainE3box guard variable for main::box
             _ZTH3box TLS init function for box
             _ZTW3box TLS wrapper function for box
             _ZGTt4openv transaction clone for open()
             _ZGTn4openv non-transaction clone for open()
             _ZGA4openv hidden alias for open()
             _ZTAXtl3BoxLi7EEE template parameter object for Box{7}
             _ZGIW5boxes initializer for module boxes
             _ZGR3box reference temporary #0 for box",
        );
    }

    #[test]
    fn each_clone_suffix_is_named() {
        assert_spells(
            "_Z4openv.cold open() [clone .cold]
             _Z4openv.isra.0.cold.1 open() [clone .isra.0] [clone .cold.1]
             _Z4openv.__uniq.123.llvm.45 open() [clone .__uniq.123] [clone .llvm.45]
             _ZTV3Box.lto_priv.0 vtable for Box [clone .lto_priv.0]",
        );
    }

    #[test]
    fn symbols_that_older_gnu_tools_leave_mangled_are_read() {
        assert_spells(
            "_ZL3box.0 box [clone .0]
             _Z4openv.part.1.7F3A open() [clone .part.1] [clone .7F3A]
             _ZGR3box0_ reference temporary #1 for box
             _Z4openUa9enable_ifIXLi1EEEi open(int) [enable_if:1]",
        );
    }

    #[test]
    fn anything_but_a_whole_name_is_refused() {
        assert_refuses(&[
            "open",
            "_Z",
            "_Z5open",
            "_Z4openvE",
            "_Z4openv.",
            "_ZTX3Box",
            "_ZThn8N3Box4openEv",
            "_Z4openIiEv",
        ]);
    }
}
