//! One file, as different editors, shells and people save it.

use super::{Project, config_map, names, objects};

const CLEAN: &str = "apiVersion: v1
kind: ConfigMap
metadata:
  name: first
data:
  script: |
    echo héllo
    exit 0
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: second
";

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

#[test]
fn other_encodings_line_ends_and_spacing_give_the_clean_result() {
    let clean = objects(Project::new().with("a.yaml", CLEAN).show(&["a.yaml"]));
    assert_eq!(clean[0]["data"]["script"], "echo héllo\nexit 0\n");
    let windows = CLEAN.replace('\n', "\r\n");
    let forms: [(&str, Vec<u8>); 13] = [
        ("BOM", format!("\u{feff}{CLEAN}").into()),
        ("a BOM in each joined part", format!("\u{feff}{}", CLEAN.replace("---\n", "---\n\u{feff}")).into()),
        ("CRLF", windows.clone().into()),
        ("CR", CLEAN.replace('\n', "\r").into()),
        ("PowerShell", utf16(&format!("\u{feff}{windows}"), u16::to_le_bytes)),
        ("UTF-16BE", utf16(&format!("\u{feff}{CLEAN}"), u16::to_be_bytes)),
        ("no final newline", CLEAN.trim_end().into()),
        ("empty documents", format!("---\n---\n{CLEAN}---\n\n---\n").into()),
        ("comment-only documents", format!("# top\n---\n# nothing\n---\n{CLEAN}---\n# end").into()),
        ("a comment on the separator", CLEAN.replace("---", "---# next").into()),
        ("document end markers", format!("%YAML 1.1\n---\n{}...\n", CLEAN.replace("---", "...\n---")).into()),
        ("trailing spaces", CLEAN.replace("v1\n", "v1 \t\n").replace("---", "---  ").into()),
        ("a wider indentation", CLEAN.replace("\n  ", "\n    ").into()),
    ];
    for (form, bytes) in forms {
        assert_eq!(objects(Project::new().with("a.yaml", bytes).show(&["a.yaml"])), clean, "{form}");
    }
}

#[test]
fn json_and_jsonnet_may_have_a_bom_or_be_utf16() {
    let text = format!("\u{feff}{}\r\n", config_map("a"));
    for name in ["a.json", "a.jsonnet"] {
        for bytes in [text.clone().into_bytes(), utf16(&text, u16::to_le_bytes)] {
            assert_eq!(names(Project::new().with(name, bytes).show(&[name])), ["a"]);
        }
    }
}

#[test]
fn file_names_may_have_any_case_spaces_and_signs() {
    let files = ["A.YML", "b copy (1).Yaml", "c#1%20é.JSON", "d?.JSONNET"];
    let project = files.iter().fold(Project::new(), |project, name| project.with(name, config_map(&name[..1])));
    assert_eq!(names(project.show(&["."])), ["A", "b", "c", "d"]);
    assert_eq!(names(project.show(&files)), ["A", "b", "c", "d"]);
}

#[test]
fn a_named_file_with_another_extension_is_yaml_or_json() {
    assert_eq!(names(Project::new().with("app.yaml.txt", CLEAN).show(&["app.yaml.txt"])), ["first", "second"]);
}

#[test]
fn forms_that_cannot_be_read_name_their_cause() {
    let latin1: Vec<u8> = CLEAN.chars().map(|c| c as u8).collect();
    let utf32: Vec<u8> = format!("\u{feff}{CLEAN}").chars().flat_map(|c| (c as u32).to_le_bytes()).collect();
    let conflict =
        CLEAN.replace("  name: first\n", "<<<<<<< HEAD\n  name: first\n=======\n  name: 1st\n>>>>>>> topic\n");
    let forms: [(Vec<u8>, &str); 9] = [
        (latin1, "not valid UTF-8\n  --> a.yaml:7"),
        (utf32, "control character"),
        (utf16(CLEAN, u16::to_le_bytes), "a.yaml:"),
        (vec![0x1f, 0x8b, 8, 0], "not valid UTF-8"),
        (CLEAN.replace("---", "\0---").into(), "control character\n  --> a.yaml:9"),
        (format!("```yaml\n{CLEAN}```\n").into(), "Markdown code fence"),
        (CLEAN.replace("kind: ", "kind:\u{a0}").into(), "non-breaking space"),
        (conflict.into(), "merge conflict"),
        (CLEAN.replace("  name", "\u{a0}\u{a0}name").into(), "non-breaking space"),
    ];
    for (bytes, cause) in forms {
        Project::new().with("a.yaml", bytes).show(&["a.yaml"]).exits(1).says(cause);
    }
    Project::new().with("a.json", "{\n// note\n}").show(&["a.json"]).exits(1).says("JSON has no comments");
}
