//! What a release tells jsonnet: search paths, variables, the overlay and limits.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::input::fetch::Location;
use crate::limits;

use std::path::Path;

#[derive(Clone, Default)]
pub struct Settings {
    /// Library directories. The last one wins.
    pub search_paths: Vec<String>,
    /// Searched after the directories, in order.
    pub search_urls: Vec<String>,
    /// For `std.extVar`. Of two with one name, the last wins.
    pub external: Vec<Variable>,
    /// For a top-level function.
    pub arguments: Vec<Variable>,
    /// Code, which may start with `some.path=`.
    pub overlay: Option<Content>,
    /// Whether `resolveImage` asks the registry.
    pub resolves_images: bool,
    pub image_failure: ImageFailure,
    /// The name of the inline Tanka environment to take, where there are several.
    pub tanka_environment: Option<String>,
    pub limits: Limits,
    pub pipes: Pipes,
}

/// What the jsonnet of one input may use.
#[derive(Clone, Copy)]
pub struct Limits {
    pub time: Duration,
    /// Resident bytes of the whole process.
    pub memory: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { time: limits::EVALUATION_TIME, memory: limits::EVALUATION_MEMORY }
    }
}

/// The content of each variable's file that is a pipe, such as `<(vault read ...)`. A pipe is drained by the first
/// read, and a run may evaluate more than once, so all copies of the settings share what was read.
pub type Pipes = Arc<Mutex<HashMap<Location, Vec<u8>>>>;

/// What happens when an image cannot be resolved. Unless that is an error, the image stays as it is.
#[derive(Clone, Copy, Default)]
pub enum ImageFailure {
    Ignore,
    #[default]
    Warn,
    Error,
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub content: Content,
    /// Jsonnet, rather than a string.
    pub is_code: bool,
}

#[derive(Clone)]
pub enum Content {
    Text(String),
    File(String),
}

impl Settings {
    pub fn has_overlay(&self) -> bool {
        self.overlay.is_some()
    }

    /// The same settings with absolute paths, so that they mean the same from any other directory than `base`.
    pub fn anchored_at(mut self, base: &Path) -> Self {
        let variables = self.external.iter_mut().chain(&mut self.arguments).map(|variable| &mut variable.content);
        let files = variables
            .chain(&mut self.overlay)
            .filter_map(|it| if let Content::File(path) = it { Some(path) } else { None });
        for path in files.chain(&mut self.search_paths).filter(|path| !path.contains("://")) {
            *path = base.join(&path).to_string_lossy().into_owned();
        }
        self
    }

    /// The files that flags name.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        let variables = self.external.iter().chain(&self.arguments).map(|variable| &variable.content);
        variables.chain(&self.overlay).filter_map(|it| if let Content::File(path) = it { Some(&**path) } else { None })
    }
}
