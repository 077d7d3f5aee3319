//! Protobuf messages as plain lists of fields, which share no code with the command's.

#![allow(dead_code, reason = "each suite uses a part")]

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Number(u64),
    Bytes(Vec<u8>),
    /// 4 or 8 bytes.
    Fixed(Vec<u8>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message(pub Vec<(u64, Value)>);

fn put(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn take(rest: &mut &[u8]) -> u64 {
    let byte = u64::from(*rest.split_off_first().unwrap());
    if byte < 0x80 { byte } else { (byte - 0x80) | take(rest) << 7 }
}

impl Message {
    /// A message whose fields 1, 2 and so on are these numbers.
    pub fn of(numbers: &[u64]) -> Self {
        Self((1..).zip(numbers.iter().copied().map(Value::Number)).collect())
    }

    pub fn with(mut self, field: u64, value: Value) -> Self {
        self.0.push((field, value));
        self
    }

    pub fn add(&mut self, field: u64, message: Self) {
        self.0.push((field, Value::Bytes(message.encode())));
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for (field, value) in &self.0 {
            match value {
                Value::Number(number) => [field << 3, *number].into_iter().for_each(|it| put(&mut out, it)),
                Value::Bytes(bytes) => {
                    [field << 3 | 2, bytes.len() as u64].into_iter().for_each(|it| put(&mut out, it));
                    out.extend(bytes);
                }
                Value::Fixed(bytes) => {
                    put(&mut out, field << 3 | if bytes.len() == 8 { 1 } else { 5 });
                    out.extend(bytes);
                }
            }
        }
        out
    }

    pub fn decode(mut rest: &[u8]) -> Self {
        let mut message = Self::default();
        while !rest.is_empty() {
            let key = take(&mut rest);
            let value = match key & 7 {
                0 => Value::Number(take(&mut rest)),
                2 => {
                    let size = take(&mut rest) as usize;
                    Value::Bytes(rest.split_off(..size).unwrap().into())
                }
                kind => Value::Fixed(rest.split_off(..if kind == 1 { 8 } else { 4 }).unwrap().into()),
            };
            message.0.push((key >> 3, value));
        }
        message
    }

    pub fn number(&self, field: u64) -> u64 {
        match self.0.iter().rfind(|(number, _)| *number == field) {
            Some((_, Value::Number(number))) => *number,
            _ => 0,
        }
    }

    pub fn all(&self, field: u64) -> impl Iterator<Item = &[u8]> {
        self.0.iter().filter_map(move |found| match found {
            (number, Value::Bytes(bytes)) if *number == field => Some(&bytes[..]),
            _ => None,
        })
    }

    pub fn messages(&self, field: u64) -> Vec<Self> {
        self.all(field).map(Self::decode).collect()
    }
}

pub const SAMPLE: u64 = 2;
pub const MAPPING: u64 = 3;
pub const LOCATION: u64 = 4;
pub const FUNCTION: u64 = 5;
pub const STRING: u64 = 6;

/// A message as a pprof profile.
impl Message {
    pub fn profile() -> Self {
        let mut profile = Self::default();
        let [_, kind, unit] = ["", "samples", "count"].map(|text| profile.string(text));
        profile.add(1, Self::of(&[kind, unit]));
        profile
    }

    pub fn string(&mut self, text: &str) -> u64 {
        self.0.push((STRING, Value::Bytes(text.into())));
        self.all(STRING).count() as u64 - 1
    }

    pub fn mapping(&mut self, [start, limit, offset]: [u64; 3], name: &str, build_id: &str) -> u64 {
        let id = self.all(MAPPING).count() as u64 + 1;
        let [name, build_id] = [name, build_id].map(|text| self.string(text));
        self.add(MAPPING, Self::of(&[id, start, limit, offset, name, build_id]));
        id
    }

    pub fn location(&mut self, mapping: u64, address: u64) -> u64 {
        let id = self.all(LOCATION).count() as u64 + 1;
        self.add(LOCATION, Self::of(&[id, mapping, address]));
        id
    }

    pub fn sample(&mut self, locations: &[u64]) {
        let mut packed = Vec::new();
        locations.iter().for_each(|&id| put(&mut packed, id));
        self.add(SAMPLE, Self::default().with(1, Value::Bytes(packed)).with(2, Value::Number(1)));
    }

    pub fn text(&self, index: u64) -> String {
        String::from_utf8(self.all(STRING).nth(index as usize).unwrap().into()).unwrap()
    }

    /// Each location's lines, as `function file:line`.
    pub fn chains(&self) -> Vec<String> {
        let functions = self.messages(FUNCTION);
        let describe = |line: &Self| {
            let function = functions.iter().find(|function| function.number(1) == line.number(1)).unwrap();
            let (name, file) = (self.text(function.number(2)), self.text(function.number(4)));
            match file.rsplit('/').next().unwrap() {
                "" => name,
                file => format!("{name} {file}:{}", line.number(2)),
            }
        };
        let chain =
            |location: &Self| location.messages(4).iter().map(describe).collect::<Vec<_>>().join(", ");
        self.messages(LOCATION).iter().map(chain).collect()
    }
}
