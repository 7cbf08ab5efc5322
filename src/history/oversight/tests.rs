use super::*;

fn home() -> Home {
    Home { tag: "web".to_owned(), namespace: "home".to_owned() }
}

fn lease(namespace: &str, annotations: Value) -> Object {
    Object(json!({"metadata": {"name": home().ledger_name(), "namespace": namespace, "annotations": annotations}}))
}

fn report(state: Phase) -> String {
    encode(&Report { state, ..Report::default() })
}

fn at(minute: u8) -> Timestamp {
    format!("2026-01-01T00:{minute:02}:00Z").parse().unwrap()
}

#[test]
fn what_is_shown_follows_from_the_report_the_orders_and_the_clock() {
    let waiting = encode(&Waiting { id: "a".to_owned(), ..Waiting::default() });
    let approval = |id: &str| encode(&Approval { id: id.to_owned(), ..Approval::default() });
    let until = |minute| encode(&Suspension { until: Some(at(minute).to_string()), ..Suspension::default() });
    let awaiting = report(Phase::AwaitingApproval);
    for (annotations, has_stopped, expected) in [
        (json!({}), false, ""),
        (json!({SUSPENSION: until(5)}), false, ""),
        (json!({SUSPENSION: until(6)}), false, "Suspended"),
        (json!({SUSPENSION: until(6), REPORT: report(Phase::Synced)}), true, "Suspended"),
        (json!({SUSPENSION: until(4), REPORT: report(Phase::Suspended)}), false, "Progressing"),
        (json!({REPORT: report(Phase::Synced)}), false, "Synced"),
        (json!({REPORT: report(Phase::Synced)}), true, "Unknown"),
        (json!({REPORT: awaiting, WAITING: waiting}), false, "AwaitingApproval a"),
        (json!({REPORT: awaiting, WAITING: waiting, APPROVAL: approval("b")}), false, "AwaitingApproval a"),
        (json!({REPORT: awaiting, WAITING: waiting, APPROVAL: approval("a")}), false, "Progressing a"),
        (json!({REPORT: report(Phase::Failed), WAITING: waiting}), false, "Failed"),
        (json!({REPORT: r#"{"format": 1, "state": "Dreaming", "more": 1}"#}), false, "Unknown"),
        (json!({REPORT: r#"{"format": 2, "state": "Synced"}"#}), false, "Unknown"),
        (json!({REPORT: "[]", SUSPENSION: "{"}), false, "Suspended"),
        (json!({SUSPENSION: r#"{"format": 1, "until": "soon"}"#}), false, "Suspended"),
    ] {
        let heartbeat = Heartbeat { has_stopped, commit: None };
        let standing = Oversight::of(&home(), None, &[lease("home", annotations.clone())]).standing(at(5), heartbeat);
        let shown = standing.map(|it| format!("{} {}", it.state, it.plan_id.unwrap_or_default()));
        assert_eq!(shown.unwrap_or_default().trim(), expected, "{annotations}");
    }
}

#[test]
fn the_home_has_the_last_word_and_an_approval_counts_only_beside_its_plan() {
    let (waiting, approval) = (encode(&Waiting::default()), encode(&Approval::default()));
    let away = json!({REPORT: report(Phase::Failed), SUSPENSION: encode(&Suspension::default()), APPROVAL: approval});
    let leases = [lease("away", away), lease("home", json!({REPORT: report(Phase::Drifted), WAITING: waiting}))];
    let Oversight { report, suspension, approval, .. } = Oversight::of(&home(), None, &leases);
    assert_eq!((report.unwrap().state, suspension.is_some(), approval), (Phase::Drifted, true, None));
}

#[test]
fn a_review_that_is_too_large_loses_its_details_first() {
    let noise = |length| String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(length));
    let small = Review { id: "a".to_owned(), summary: noise(9), text: Some(noise(9)), ..Review::default() };
    let stored = |review: &Review| Review::unpack(&review.clone().pack(&home())).unwrap();
    assert_eq!(stored(&small), small);
    assert_eq!(stored(&Review { diff: Some(noise(1_500_000).into()), ..small.clone() }), small);
    let cut = stored(&Review { summary: noise(1_500_000), ..small });
    assert!(cut.text.is_none() && cut.summary.ends_with("(cut short)\n"));
}
