//! The waves and edges of an input.

use std::fmt::Write;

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
        let (open, close) = match format {
            Format::Text => (title, None),
            Format::Mermaid => (format!("  subgraph w{number}[\"{title}\"]"), Some("  end")),
            Format::Dot => (format!("  subgraph cluster_{number} {{\n    label=\"{title}\";"), Some("  }")),
        };
        lines.push(open);
        for &at in members {
            lines.push(match format {
                Format::Text => format!("  {}", name(at)),
                Format::Mermaid => format!("    n{at}[\"{}\"]", mermaid_text(&name(at))),
                Format::Dot => format!("    n{at} [label={}];", serde_json::Value::from(name(at))),
            });
            let needs = graph.prerequisites[at].iter().filter(|_| format == Format::Text);
            lines.extend(needs.map(|&(needed, why)| format!("    after {} ({why})", name(needed))));
        }
        lines.extend(close.map(str::to_owned));
    }
    let edges = graph
        .prerequisites
        .iter()
        .enumerate()
        .flat_map(|(at, needs)| needs.iter().map(move |(needed, why)| (needed, at, why)));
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

fn mermaid_text(text: &str) -> String {
    text.chars().map(|c| if "\"#<>&`".contains(c) { format!("#{};", u32::from(c)) } else { c.to_string() }).collect()
}
