//! What a release tells jsonnet: search paths, variables and the overlay.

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
}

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

    /// The files that flags name.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        let variables = self.external.iter().chain(&self.arguments).map(|variable| &variable.content);
        variables.chain(&self.overlay).filter_map(|it| if let Content::File(path) = it { Some(&**path) } else { None })
    }
}
