//! The waves and edges of an input.

use std::fmt::Write;

use super::rollout::Subject;
use super::text::escape_control;
use crate::object::Id;
use crate::plan::order::Graph;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Mermaid,
    Dot,
}

/// `ids` are those of the objects that `graph` orders.
pub fn render(graph: &Graph, ids: &[&Id], format: Format) -> String {
    let name = |at: usize| escape_control(&ids[at].to_string(), false).into_owned();
    let has_phases = graph.waves.iter().any(|(phase, _)| *phase != 0);
    let mut lines = Vec::new();
    for (number, (phase, members)) in (1..).zip(&graph.waves) {
        let mut title = format!("wave {number}");
        if has_phases {
            let _ = write!(title, " (phase {phase})");
        }
        lines.push(match format {
            Format::Text => title,
            Format::Mermaid => format!("  subgraph w{number}[\"{title}\"]"),
            Format::Dot => format!("  subgraph cluster_{number} {{\n    label=\"{title}\";"),
        });
        for &at in members {
            lines.push(match format {
                Format::Text => format!("  {}", name(at)),
                Format::Mermaid => format!("    n{at}[\"{}\"]", mermaid_text(&name(at))),
                Format::Dot => format!("    n{at} [label={}];", serde_json::Value::from(name(at))),
            });
            let needs = graph.prerequisites[at].iter().filter(|_| format == Format::Text);
            lines.extend(needs.map(|&(needed, why)| format!("    after {} ({why})", name(needed))));
        }
        lines.extend(closing(format));
    }
    let edges = graph
        .prerequisites
        .iter()
        .enumerate()
        .flat_map(|(at, needs)| needs.iter().map(move |(needed, why)| (*needed, at, why.to_string())));
    document(lines, edges, format)
}

fn document(mut lines: Vec<String>, edges: impl Iterator<Item = (usize, usize, String)>, format: Format) -> String {
    match format {
        Format::Text => {}
        Format::Mermaid => {
            lines.insert(0, "flowchart LR".to_owned());
            lines.extend(edges.map(|(from, to, why)| format!("  n{from} -->|{why}| n{to}")));
        }
        Format::Dot => {
            lines.insert(0, "digraph deploy {\n  rankdir=LR;\n  node [shape=box];".to_owned());
            lines.extend(edges.map(|(from, to, why)| format!("  n{from} -> n{to} [label=\"{why}\"];")));
            lines.push("}".to_owned());
        }
    }
    lines.into_iter().map(|line| line + "\n").collect()
}

/// A release on one cluster.
pub struct ReleaseNode<'a> {
    pub subject: Subject,
    pub stage: u64,
    pub needs: &'a [String],
}

/// The releases of an environment, cluster by cluster. Text also has each release's `waves`.
pub fn render_releases(nodes: &[ReleaseNode], waves: &[String], format: Format) -> String {
    let (mut lines, mut edges) = (Vec::new(), Vec::new());
    let numbered: Vec<_> = nodes.iter().enumerate().collect();
    for (number, members) in (1..).zip(numbered.chunk_by(|(_, a), (_, b)| a.subject.cluster == b.subject.cluster)) {
        let (_, first) = members[0];
        let title = format!("stage {}, cluster {}", first.stage, escape_control(&first.subject.cluster, false));
        lines.push(match format {
            Format::Text => title,
            Format::Mermaid => format!("  subgraph c{number}[\"{}\"]", mermaid_text(&title)),
            Format::Dot => format!("  subgraph cluster_{number} {{\n    label={};", serde_json::Value::from(title)),
        });
        for &(at, ReleaseNode { subject: Subject { release, .. }, needs, .. }) in members {
            let after = if needs.is_empty() { String::new() } else { format!(", after {}", needs.join(", ")) };
            lines.push(match format {
                Format::Text => format!("  release {release}{after}"),
                Format::Mermaid => format!("    n{at}[\"{release}\"]"),
                Format::Dot => format!("    n{at} [label=\"{release}\"];"),
            });
            lines.extend(waves[at].lines().filter(|_| format == Format::Text).map(|line| format!("    {line}")));
            edges.extend(
                members.iter().filter(|(_, it)| needs.contains(&it.subject.release)).map(|(from, _)| (*from, at)),
            );
        }
        lines.extend(closing(format));
    }
    document(lines, edges.into_iter().map(|(from, to)| (from, to, "needs".to_owned())), format)
}

fn closing(format: Format) -> Option<String> {
    match format {
        Format::Text => None,
        Format::Mermaid => Some("  end".to_owned()),
        Format::Dot => Some("  }".to_owned()),
    }
}

fn mermaid_text(text: &str) -> String {
    text.chars().map(|c| if "\"#<>&`".contains(c) { format!("#{};", u32::from(c)) } else { c.to_string() }).collect()
}
