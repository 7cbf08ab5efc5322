//! The cluster that a Tanka environment is meant for.

use regex::Regex;

use crate::cluster::{is_same_server, without_credentials};
use crate::problem::Problem;

#[derive(Clone, Debug)]
pub struct Binding {
    /// The environment's name.
    pub name: String,
    pub namespace: Option<String>,
    /// `spec.apiServer`, without credentials.
    pub server: Option<String>,
    /// `spec.contextNames`, each as it is written and as a pattern for a whole name.
    pub contexts: Vec<(String, Regex)>,
}

impl Binding {
    pub(super) fn new(name: &str, namespace: &str, server: &str, context_names: &[String]) -> Result<Self, Problem> {
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let compile = |pattern: &String| match Regex::new(&format!("^(?:{pattern})$")) {
            Ok(whole) => Ok((pattern.clone(), whole)),
            Err(_) => Err(Problem::new(format!("{pattern:?} in spec.contextNames is not a valid regular expression"))),
        };
        let contexts = context_names.iter().map(compile).collect::<Result<_, _>>()?;
        let server = given(server).map(|server| without_credentials(&server));
        Ok(Self { name: name.to_owned(), namespace: given(namespace), server, contexts })
    }

    /// Fails unless the environment may go to this server, through the kubeconfig context of this name.
    pub fn check(&self, context: Option<&str>, server: &str) -> Result<(), Problem> {
        let refuse = |wanted: String, found: &str| {
            Err(Problem::new(format!(
                "the Tanka environment {} is for {wanted}, and this run is for {found}",
                self.name
            )))
        };
        if let Some(wanted) = self.server.as_ref().filter(|wanted| !is_same_server(wanted, server)) {
            return refuse(format!("the server {wanted}"), server);
        }
        let is_named = |name: &str| self.contexts.iter().any(|(_, pattern)| pattern.is_match(name));
        if !self.contexts.is_empty() && !context.is_some_and(is_named) {
            return refuse(format!("the context {}", self.context_names()), context.unwrap_or("no context"));
        }
        Ok(())
    }

    /// For messages.
    pub fn context_names(&self) -> String {
        self.contexts.iter().map(|(written, _)| written.as_str()).collect::<Vec<_>>().join(" or ")
    }
}
