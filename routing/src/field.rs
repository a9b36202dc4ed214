//! Errors that know which field they are about.

use std::fmt;

/// The way to a field, from the outside in. A step may span several levels, as `spec.rules[0]` does.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldPath(Vec<String>);

/// As `spec.rules[0].matches[1].path`.
impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldError {
    /// Empty where the object as a whole is at fault.
    pub path: FieldPath,
    pub cause: String,
}

impl FieldError {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { path: FieldPath::default(), cause: cause.into() }
    }

    /// Records that the error lies inside `field`.
    pub fn at(mut self, field: impl fmt::Display) -> Self {
        self.path.0.insert(0, field.to_string());
        self
    }
}

impl From<&str> for FieldError {
    fn from(cause: &str) -> Self {
        Self::new(cause)
    }
}

/// As `spec.rules[0]: matches[1]: path: must start with /`.
impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for step in &self.path.0 {
            write!(f, "{step}: ")?;
        }
        f.write_str(&self.cause)
    }
}

impl std::error::Error for FieldError {}
