//! What a pull-request comment keeps when room runs out.

use super::*;

#[test]
fn a_full_comment_drops_the_least_important_of_all_releases() {
    let bulk: Vec<Value> =
        (0..30).map(|n| config_map(&format!("bulk-{n}"), json!({"text": "line of text\n".repeat(600)}))).collect();
    let app = |image| workload("Deployment", "api", image, json!({}));
    let (first, last) = (plan(&[], &bulk), plan(&[app("api:1"), config_map("dropped", json!({}))], &[app("api:2")]));
    let comment = comment(&[part("first", &first, &[]), part("last", &last, &[])]);
    assert!((50_000..=60_000).contains(&comment.len()), "{}", comment.len());
    for kept in ["api: 1 -> 2", "- ConfigMap dropped", "+     image: api:2", "+ ConfigMap bulk-0", "more lines"] {
        assert!(comment.contains(kept), "{kept}");
    }
    insta::assert_snapshot!(comment.lines().last().unwrap(), @r"There is no room for what matters least: the fields of 23 more objects. `deploy diff` shows all.");
}

#[test]
fn a_comment_fits_although_its_consequences_do_not() {
    let apps = |v: u8| -> Vec<Value> {
        (0..400).map(|n| workload("Deployment", &format!("{n:x>60}"), &format!("{n:`>200}:{v}"), json!({}))).collect()
    };
    let plan = plan(&apps(1), &apps(2));
    let comment = comment(&[part("", &plan, &[])]);
    assert!(comment.len() <= 60_000 && comment.contains("# Restarts the pods of 400 workloads"), "{comment}");
    insta::assert_snapshot!(comment.lines().last().unwrap(), @r"There is no room for what matters least: 995 more lines of the lists above and the fields of 400 more objects. `deploy diff` shows all.");
}

#[test]
fn a_comment_shows_the_part_of_a_long_line_that_changes() {
    let query =
        |word: &str| [config_map("a", json!({"query": format!("first\n{0}{word} {0}\n", "same ".repeat(200))}))];
    let plan = plan(&query("before"), &query("after"));
    let comment = comment(&[part("", &plan, &[])]);
    assert!(comment.contains("same before same") && comment.contains("same after same"), "{comment}");
}

#[test]
fn a_repeated_change_is_shown_although_its_first_object_is_cut() {
    let maps = |filler: &str, auth: &str| -> Vec<Value> {
        let large: Value = (0..800).map(|n| (format!("k{n}"), filler.repeat(40))).collect();
        let mut maps = vec![config_map("a", large)];
        maps.extend(["b", "c", "d"].map(|name| config_map(name, json!({}))));
        maps.iter_mut().for_each(|map| map["data"]["zauth"] = json!(auth));
        maps
    };
    let plan = plan(&maps("o", "required"), &maps("n", "disabled"));
    let comment = comment(&[part("", &plan, &[])]);
    assert!(comment.contains("more lines") && !comment.contains("as above"), "{comment}");
    assert_eq!(comment.matches("+     zauth: disabled").count(), 1, "{comment}");
}

#[test]
fn a_repeated_change_that_is_too_long_by_itself_is_shown_only_once() {
    let maps = |filler: &str| -> Vec<Value> {
        let map = |name| {
            let mut data: Value = (0..200).map(|n| (format!("k{n}"), filler.repeat(40))).collect();
            data[format!("own-{name}")] = json!(filler);
            config_map(name, data)
        };
        let mut maps = Vec::from(["a", "b", "c", "d"].map(map));
        maps.extend(["e", "f"].map(|name| config_map(name, json!({}))));
        [0, 4, 5].into_iter().for_each(|at| maps[at]["data"]["zauth"] = json!(filler));
        maps
    };
    let plan = plan(&maps("o"), &maps("n"));
    let comment = comment(&[part("", &plan, &[])]);
    assert!(comment.matches("+     k0: ").count() == 1 && comment.contains("own-d"), "{comment}");
    assert!(comment.contains("+     zauth: "), "{comment}");
}
