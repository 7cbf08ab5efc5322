//! Seeded mutation fuzzing of what the project parses itself. No input may panic, and some must keep a law.
//!
//! `DEPLOY_TEST_ROUNDS` is the number of inputs for each target.

use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::encode;
use crate::health::{self, Property};
use crate::history::{Home, Revision, rollback_target};
use crate::object::record::{self, Record};
use crate::object::{Catalog, Manifest, Object, Origin, Selector, items, marks};
use crate::plan::approval::Approval;
use crate::plan::{Apply, Check, Input, Plan, Policy, Reading, Role, Step, change, order, view};
use crate::registry::{Name, Version, is_digest, is_tag};
use crate::report::export::{DEFAULT_NAME, NameTemplate};
use crate::report::preview::{self, Preview};
use crate::run::saved::SavedPlan;
use crate::schema::{self, sample};
use crate::source::Source;

const PIECES: [&str; 40] = [
    "",
    " ",
    "\n",
    "\t",
    "\0",
    "\r",
    ",",
    ".",
    "-",
    "+",
    "=",
    "!",
    "(",
    ")",
    "[",
    "]",
    "{{",
    "}}",
    "|",
    "/",
    ":",
    "@",
    "#",
    "\"",
    "'",
    "\\",
    "%",
    "~",
    "_",
    "0",
    "9",
    "e",
    "x",
    "é",
    "\u{202e}",
    "🦀",
    "999999999999999999999",
    "null",
    "Ki",
    "*",
];

fn fuzz(usual: u64, mut target: impl FnMut(&mut Rng)) {
    let rounds = std::env::var("DEPLOY_TEST_ROUNDS").map_or(usual, |rounds| rounds.parse().unwrap());
    for seed in 0..rounds {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| target(&mut Rng::with_seed(seed))));
        assert!(outcome.is_ok(), "seed {seed}");
    }
}

/// One of `samples`, with a few stretches cut out, repeated or replaced.
fn text(random: &mut Rng, samples: &[&str]) -> String {
    let mut text: Vec<char> = samples[random.usize(..samples.len())].chars().collect();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=text.len());
        let end = text.len().min(start + random.usize(..4));
        let piece: Vec<char> = match random.u8(..4) {
            0 => text[start..end].repeat(random.usize(2..40)),
            _ => PIECES[random.usize(..PIECES.len())].chars().collect(),
        };
        text.splice(start..end, piece);
    }
    text.into_iter().collect()
}

/// Changes one place in `value`, often to another type.
fn mutate(random: &mut Rng, value: &mut Value) {
    let children: Vec<&mut Value> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(child) = random.choice(children).filter(|_| random.u8(..8) > 0) {
        return mutate(random, child);
    }
    let old = value.take();
    *value = match random.u8(..10) {
        0..=3 => text(random, &[old.as_str().unwrap_or("a")]).into(),
        4 => json!([old, old]),
        5 => json!({"name": old}),
        _ => random
            .choice([json!(null), json!([]), json!({}), json!(true), json!(-1), json!(u64::MAX), json!(0.5)])
            .unwrap(),
    };
}

fn mutated(random: &mut Rng, value: &Value) -> Value {
    let mut value = value.clone();
    (0..random.usize(..4)).for_each(|_| mutate(random, &mut value));
    value
}

fn stored(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

fn samples() -> Vec<Value> {
    let source = source(concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/kinds.yaml"));
    let entries = json!([{"name": "a", "map": {"b": "c"}}, {"name": "d"}]);
    let mut thing = sample::thing(json!({"keyed": entries, "whole": entries, "set": ["a"], "replicas": 1}));
    thing.set_annotation(marks::IGNORE_FIELDS, "/spec/keyed/0/map/b,/spec/whole/1");
    source
        .load()
        .unwrap()
        .into_iter()
        .map(|manifest| manifest.object.0)
        .chain(std::iter::repeat_n(thing.0, 10))
        .collect()
}

fn source(path: &str) -> Source {
    Source { paths: vec![path.to_owned()], ..Source::new(env!("CARGO_MANIFEST_DIR").into(), Arc::new(drop)) }
}

/// Plans and prints a change, as far as that goes without a cluster.
fn preview(config: Value, live: Object) {
    let mut manifests = vec![Manifest { object: Object(config), origin: Origin::new("fuzz") }];
    Input::scope(&mut manifests, &Catalog::default(), "web");
    let input =
        Input::new(manifests, "web", &Policy { tag: Some("web".to_owned()), ..Policy::default() }, |_| Role::Applied);
    let (desired, mut plan) = (Arc::clone(&input.objects[0]), Plan::default());
    plan.facts.schemas = sample::schemas();
    let node = plan.facts.schemas.of(&desired.config);
    let _ =
        (schema::validate(&desired.config, node), order::creation(&[&desired.config], |_| false), health::of(&live));
    change::recorded_config(&live, node);
    let change = change::decide(&desired, Some(&live), &plan.facts);
    let apply =
        Apply { desired, resource: None, live: Some(live), change, check: Check::NotAsked, prerequisites: Vec::new() };
    view::against_record(&apply, &plan.facts.schemas);
    plan.steps.push(Step::Apply(vec![apply]));
    assert!(Approval::of(&plan, &Reading::default(), 0).unwrap().breaches(plan.applies(), &[]).is_empty());
    assert!(
        !Preview::new(&plan, preview::Options::default()).text(true, &[], false).contains(['\0', '\r', '\u{202e}'])
    );
}

#[test]
fn any_record_config_and_live_object_can_be_planned() {
    let samples = samples();
    fuzz(1500, |random| {
        let sample = random.choice(&samples).unwrap();
        let (mut live, encoded) = (Object(mutated(random, sample)), record::encode(&Object(mutated(random, sample))));
        live.set_annotation(marks::RECORD, if random.u8(..5) == 0 { text(random, &[&encoded]) } else { encoded });
        assert!(Record::of(&live).own().is_none_or(|record| record.name() == live.name()));
        preview(mutated(random, sample), live);
    });
}

#[test]
fn a_revision_unpacks_whole_or_not_at_all() {
    let secrets = json!(items(&stored(include_str!("../testdata/formats/revision-1.json")))[1..]);
    let home = Home { tag: "stored-revision".to_owned(), namespace: "stored-revision".to_owned() };
    fuzz(3000, |random| {
        let secrets: Vec<Object> = items(&mutated(random, &secrets)).iter().cloned().map(Object).collect();
        let revisions = Revision::from_secrets(&home, secrets.clone());
        assert!(rollback_target(&revisions).is_none_or(Revision::is_complete));
        for (revision, secret) in revisions.iter().zip(&secrets) {
            assert!(
                revision.unpack(std::slice::from_ref(secret)).ok().is_none_or(|content| content.objects.len() == 2)
            );
        }
    });
}

#[test]
fn a_damaged_plan_is_an_error_that_quotes_nothing() {
    let (plan, file) =
        (stored(include_str!("../testdata/formats/plan-1.json")), tempfile::NamedTempFile::new().unwrap());
    fuzz(1000, |random| {
        let json = mutated(random, &plan).to_string();
        std::fs::write(&file, if random.bool() { text(random, &[&json]) } else { json }).unwrap();
        assert!(SavedPlan::read(file.path()).err().is_none_or(|problem| !problem.to_string().contains("ZXhhbXBsZQ")));
    });
}

#[test]
fn a_selector_that_parses_reads_back_from_its_own_text() {
    let object = Object(json!({"metadata": {"labels": {"app": "web", "rank": "3"}}}));
    fuzz(5000, |random| {
        if let Ok(selector) =
            text(random, &["app=web,tier notin (a, b)", "!a.b/c,rank>2", "app in (web),x!=y"]).parse::<Selector>()
        {
            assert_eq!(selector.to_string().parse::<Selector>().unwrap().matches(&object), selector.matches(&object));
        }
    });
}

#[test]
fn a_quantity_differs_from_itself_with_a_digit_in_front() {
    fuzz(5000, |random| {
        let quantity = text(random, &["1.5Gi", "100m", "12e-3", "0.001", "7E"]);
        assert!(!schema::same_quantity(&json!(format!("1{quantity}")), &json!(format!("2{quantity}"))));
    });
}

#[test]
fn an_image_reference_that_parses_is_safe_to_put_in_a_url() {
    let pinned = format!("registry.test:5000/shop/api:1.2@sha256:{}", "ab".repeat(32));
    fuzz(3000, |random| {
        if let Ok(name) = Name::parse(&text(random, &["nginx", "[::1]:5000/a/b:c", "a.test/b_c/d-e:F.1", &pinned])) {
            assert!(!name.repository.contains(['?', '#', '%', ' ']) && !name.repository.contains(".."), "{name:?}");
            assert!(
                matches!(&name.version, Version::Tag(it) | Version::Digest(it) if is_tag(it) || is_digest(it)),
                "{name:?}"
            );
        }
    });
}

#[test]
fn no_property_holds_for_an_empty_object() {
    fuzz(5000, |random| {
        let pair = text(random, &[".status.list[0].a=1", r#".a[?(@.type=="Up")].status=True"#, ".a['b.c']=true"]);
        assert!(Property::parse(&pair).is_none_or(|property| !property.holds(&json!({}))));
    });
}

#[test]
fn a_file_name_template_gives_a_name_or_an_error() {
    let templates = [
        DEFAULT_NAME,
        r#"{{if eq .kind "A"}}{{printf "%03d-%s" resourceIndex .kind | upper}}{{else}}{{trunc 3 (index .metadata "name")}}{{end}}"#,
    ];
    let object = json!({"apiVersion": "v1", "kind": "A", "metadata": {"name": "é/.."}});
    fuzz(5000, |random| {
        let rendered =
            text(random, &templates).parse::<NameTemplate>().and_then(|it| it.render(&mutated(random, &object), 1));
        assert!(rendered.err().is_none_or(|error| !error.is_empty()));
    });
}

#[test]
fn any_string_survives_being_written_as_yaml_and_read_again() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (source, scalars) = (
        source(file.path().to_str().unwrap()),
        ["0644", "0x1F", "1_000", "1e3", "yes", "1:30", "2024-01-01", "<<", "a b\nc", ".inf"],
    );
    fuzz(300, |random| {
        let data: Value = (0..20).map(|_| (text(random, &scalars), text(random, &scalars))).collect();
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data});
        std::fs::write(&file, encode::yaml(&object)).unwrap();
        assert_eq!(source.load().unwrap()[0].object.0, object);
    });
}
