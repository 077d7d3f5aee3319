//! Kernel logs in JSON: `dmesg --json`, and `journalctl -o json`.

use serde::Deserialize;
use serde_json::{Deserializer, Value};

/// dmesg prints one object for the whole log, and journalctl one for each message.
#[derive(Deserialize)]
struct Record {
    dmesg: Option<Vec<Message>>,
    /// A message that is not text is an array of bytes.
    #[serde(rename = "MESSAGE")]
    message: Option<Value>,
}

#[derive(Deserialize)]
struct Message {
    #[serde(default)]
    msg: String,
}

/// The log's messages, one a line. `None` if `json` is no log.
pub fn messages(json: &str) -> Result<Option<String>, serde_json::Error> {
    let mut log: Option<String> = None;
    for record in Deserializer::from_str(json).into_iter() {
        let texts = match record {
            Ok(Record { dmesg: Some(messages), .. }) => messages.into_iter().map(|it| it.msg).collect(),
            Ok(Record { message: Some(Value::String(text)), .. }) => vec![text],
            Ok(Record { message: Some(_), .. }) => Vec::new(),
            Ok(_) => continue,
            Err(error) if log.is_some() || names_a_log(json) => return Err(error),
            Err(_) => break,
        };
        log.get_or_insert_default().extend(texts.iter().flat_map(|text| [text, "\n"]));
    }
    Ok(log)
}

/// Whether the first key is dmesg's, which tells a damaged log from a damaged snapshot.
fn names_a_log(json: &str) -> bool {
    json.split('"').nth(1) == Some("dmesg")
}

#[cfg(test)]
mod tests {
    use super::messages;

    #[test]
    fn both_tools_give_the_same_lines() {
        let dmesg = r#"{"dmesg": [{"pri": 0, "time": 1.5, "msg": "a \"b\""}, {"msg": "c"}]}"#;
        let journal = "{\"MESSAGE\":\"a \\\"b\\\"\"}\n{\"MESSAGE\":[255]}\n{\"MESSAGE\":\"c\"}\n";
        for json in [dmesg, journal] {
            assert_eq!(messages(json).unwrap().unwrap(), "a \"b\"\nc\n");
        }
        assert!(messages(&dmesg[..30]).is_err());
        for snapshot in [r#"{"format":"symidx-snapshot"}"#, r#"{"format":"#] {
            assert_eq!(messages(snapshot).unwrap(), None);
        }
    }
}
