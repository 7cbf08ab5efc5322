//! The summary of a CRD's schemas.

use super::*;

#[test]
fn a_schema_spells_out_what_can_break_and_counts_the_rest() {
    let version = |name: &str, served: bool, schema: Value| json!({"name": name, "served": served, "schema": {"openAPIV3Schema": schema}});
    let string = json!({"type": "string"});
    let before = json!({"description": "Old.", "required": ["mode"], "properties": {
        "description": string,
        "list": {"items": {"properties": {"type": string, "gone": string}}},
        "map": {"additionalProperties": {"properties": {"key": string}}},
        "mode": {"enum": ["a", "b"], "default": "a"},
        "wider": {"enum": ["a"], "maximum": 1, "pattern": "a"},
        "size": {"minimum": 0, "x-kubernetes-validations": [{"rule": "self > 0"}]},
    }});
    let after = json!({"description": "New.", "required": ["mode", "size"], "properties": {
        "list": {"items": {"properties": {"type": {"type": "integer"}}}},
        "map": {"additionalProperties": {}},
        "mode": {"enum": ["b"], "default": "b"},
        "wider": {"enum": ["a", "b"], "maximum": 2},
        "size": {"minimum": 1, "x-kubernetes-validations": [{"rule": "self > 0"}, {"rule": "self < 9"}]},
        "optional": {"required": ["inner"], "properties": {"inner": string}},
    }});
    let old = [version("v1", true, before), version("v1beta1", true, json!({})), version("v1alpha1", true, json!({}))];
    let new = [version("v1", true, after.clone()), version("v1beta1", false, json!({})), version("v2", true, after)];
    insta::assert_snapshot!(text(&[crd(json!(old))], &[crd(json!(new))]), @r#"
    # Can break the users of 1 CRD
        as.a.test: 1 version removed, 1 version no longer served, 3 fields removed, 1 field newly required, 1 type changed, 4 constraints added or changed

    ~ CustomResourceDefinition as.a.test
    !   removes version v1alpha1
        schema of v1: 1 description changed, 3 constraints loosened, 1 field added
    !     removes description
    !     removes list[].gone
    !     removes map[*].key
    !     requires size
    !     changes the type of list[].type: "string" -> "integer"
    !     default: "a" -> "b"  at mode
    !     enum: ["a","b"] -> ["b"]  at mode
    !     minimum: 0 -> 1  at size
    !     new rule: self < 9  at size
        spec.versions[v1beta1]
    -     served: true
    +     served: false
        spec.versions
    +     - name: v2
    +       schema:
    +         openAPIV3Schema: (8 fields; --full shows them)
    +       served: true

    1 to update
    "#);
    assert!(text(&[], &[crd(json!(new))]).contains("openAPIV3Schema: (8 fields; --full shows them)"));
}

#[test]
fn a_new_field_or_a_shorter_list_of_rules_can_break_too() {
    let with = |fields: Value| [crd(json!([{"name": "v1", "schema": {"openAPIV3Schema": {"properties": fields}}}]))];
    let open = |fields: Value| json!({"x-kubernetes-preserve-unknown-fields": true, "properties": fields});
    let any = json!({"x-kubernetes-preserve-unknown-fields": true});
    let before = with(json!({
        "bare": {},
        "free": any,
        "list": {"items": open(json!({"known": any}))},
        "ruled": {"x-kubernetes-validations": [{"rule": "a"}, {"rule": "b"}, {"rule": "c"}]},
    }));
    let rules = json!([{"rule": "a", "optionalOldSelf": true}, {"rule": "b", "message": "No."}]);
    let after = with(json!({
        "bare": {"properties": {"mode": {"default": "a"}, "plain": {"type": "string"}}},
        "free": open(json!({"port": {"type": "integer"}})),
        "list": {"items": open(json!({"known": any, "loose": any, "size": {"x-kubernetes-int-or-string": true}}))},
        "ruled": {"x-kubernetes-validations": rules},
        "wipe": {"type": "boolean", "default": true},
    }));
    insta::assert_snapshot!(text(&before, &after), @r#"
    # Can break the users of 1 CRD
        as.a.test: 2 types changed, 3 constraints added or changed

    ~ CustomResourceDefinition as.a.test
        schema of v1: 6 fields added
    !     changes the type of free.port: (any) -> "integer"
    !     changes the type of list[].size: (any) -> "integer" or "string"
    !     default: (none) -> "a"  at bare.mode
    !     default: (none) -> true  at wipe
    !     optionalOldSelf: (none) -> true in the rule a  at ruled

    1 to update
    "#);
}
