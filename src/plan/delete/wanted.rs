//! The input's part of the graph: its objects as the run will leave them.

use std::collections::HashSet;

use super::node::{Node, Source};
use crate::object::health::{self, Health};
use crate::object::{Id, Object, hook, kinds, references};

/// Empty for `delete` and `clean`.
#[derive(Default)]
pub struct Wanted {
    pub(super) nodes: Vec<Node>,
    ids: HashSet<Id>,
    /// One object can be served under two identities.
    uids: HashSet<String>,
    /// The objects whose node here says what they use, in place of their live one.
    pub(super) applied: HashSet<Id>,
    /// The workloads whose pods are being replaced, by this run or since an earlier one.
    pub(super) rolling: HashSet<Id>,
    /// The live state of the workloads that stop using a claim.
    pub(super) unmounting: Vec<Node>,
}

/// The users that do not count for one deletion.
#[derive(Clone, Default)]
pub struct Excused {
    /// Live objects, by UID, with all that they own.
    pub live: HashSet<String>,
    /// Every live hook, too.
    pub live_hooks: bool,
    pub wanted: HashSet<Id>,
}

impl Wanted {
    /// An object that the run does not apply, such as a hook or one that a filter leaves out.
    pub fn config(config: &Object, is_hook: bool, is_used: bool) -> Self {
        let mut node = Node::edges(config, if is_hook { Source::InputHook } else { Source::Input });
        if is_hook || !is_used {
            (node.owners, node.implied_owner) = (Vec::new(), None);
        }
        node.uses.retain(|_| is_used);
        Self { ids: [node.id.clone()].into(), nodes: vec![node], ..Self::default() }
    }

    /// `result` is the config merged with `live`, and so has what others added, such as an injected volume.
    pub fn applied(config: &Object, live: Option<&Object>, result: &Object, is_replaced: bool) -> Self {
        let mut node = Node::edges(result, Source::Input);
        node.uses.extend(references(config).into_iter().map(|it| it.id));
        let id = node.id.clone();
        let workload = live.filter(|_| kinds::is_workload(&id));
        let is_rolling = workload.is_some_and(|live| {
            let has_new_pods = is_replaced || result["spec"]["template"] != live["spec"]["template"];
            replaces_its_pods(result) && (has_new_pods || health::of(live) != Health::Ready)
        });
        let before = workload.filter(|live| live["spec"] != result["spec"]).map(Node::new);
        let unmounting = before.filter(|it| it.uses.iter().any(|used| used.is_claim() && !node.uses.contains(used)));
        Self {
            ids: [id.clone()].into(),
            uids: live.map(|live| live.uid().to_owned()).into_iter().collect(),
            rolling: is_rolling.then(|| id.clone()).into_iter().collect(),
            applied: [id].into(),
            unmounting: unmounting.into_iter().collect(),
            nodes: vec![node],
        }
    }

    pub fn has(&self, id: &Id, live: &Object) -> bool {
        let is_leftover = || hook::generator(live).is_some_and(|hook| self.ids.contains(&hook));
        self.ids.contains(id) || self.uids.contains(live.uid()) || is_leftover()
    }
}

impl FromIterator<Self> for Wanted {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.nodes.extend(part.nodes);
            all.ids.extend(part.ids);
            all.uids.extend(part.uids);
            all.applied.extend(part.applied);
            all.rolling.extend(part.rolling);
            all.unmounting.extend(part.unmounting);
        }
        all
    }
}

fn replaces_its_pods(workload: &Object) -> bool {
    let (spec, strategy) = (&workload["spec"], &workload["spec"]["updateStrategy"]);
    let is_held_back = spec["paused"] == true
        || strategy["type"] == "OnDelete"
        || strategy["rollingUpdate"]["partition"].as_u64().is_some_and(|partition| partition > 0);
    ["Deployment", "StatefulSet", "DaemonSet"].iter().any(|kind| workload.is("apps", kind)) && !is_held_back
}
