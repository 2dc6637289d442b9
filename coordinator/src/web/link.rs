//! The addresses of the pages.

use std::fmt::{self, Display};

use trtfarm_core::id::{AgentId, JobId, RequestId};
use trtfarm_core::name::{Name, Namespace, Tag};
use trtfarm_core::target::TargetId;

#[derive(Clone)]
pub struct Link {
    page: String,
    query: Vec<(String, String)>,
    place: Option<&'static str>,
}

impl Link {
    pub fn to(page: &str) -> Self {
        Self { page: page.to_owned(), query: Vec::new(), place: None }
    }

    /// A part of the page that the link is on.
    pub fn here(place: &'static str) -> Self {
        Self::to("").at(place)
    }

    pub fn at(self, place: &'static str) -> Self {
        Self { place: Some(place), ..self }
    }

    pub fn with(self, name: &str, value: impl Display) -> Self {
        let mut link = self.without(name);
        link.query.push((name.to_owned(), value.to_string()));
        link
    }

    pub fn with_any(self, name: &str, value: Option<impl Display>) -> Self {
        match value {
            Some(value) => self.with(name, value),
            None => self,
        }
    }

    pub fn without(mut self, name: &str) -> Self {
        self.query.retain(|(own, _)| own != name);
        self
    }

    pub fn page(&self) -> &str {
        &self.page
    }

    pub fn query(&self) -> &[(String, String)] {
        &self.query
    }
}

impl Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.page)?;
        if !self.query.is_empty() {
            write!(f, "?{}", serde_urlencoded::to_string(&self.query).map_err(|_| fmt::Error)?)?;
        }
        self.place.map_or(Ok(()), |place| write!(f, "#{place}"))
    }
}

pub fn job(id: &JobId) -> Link {
    Link::to("job").with("id", id)
}

/// A job, in the part that it has in one request.
pub fn job_in(id: &JobId, request: &RequestId) -> Link {
    job(id).with("request", request)
}

pub fn log(id: &JobId) -> Link {
    Link::to("log").with("id", id)
}

pub fn log_line(id: &JobId, number: usize) -> Link {
    log(id).with("line", number).at("line")
}

pub fn log_file(id: &JobId) -> Link {
    Link::to("log.txt").with("id", id)
}

pub fn request(id: &RequestId) -> Link {
    Link::to("request").with("id", id)
}

pub fn target(id: &TargetId) -> Link {
    Link::to("target").with("id", id)
}

pub fn agent(id: &AgentId) -> Link {
    Link::to("agent").with("id", id)
}

pub fn model(name: &Name) -> Link {
    Link::to("model").with("name", name)
}

pub fn history(name: &Name, tag: &Tag) -> Link {
    model(name).with("tag", tag)
}

/// What one revision changed.
pub fn revision(name: &Name, tag: &Tag, number: u64) -> Link {
    Link::to("compare").with("name", name).with("new", format_args!("{tag}@{number}"))
}

/// `page` is one of those about a whole release.
pub fn of_release(page: &str, namespace: &Namespace, tag: &Tag) -> Link {
    Link::to(page).with("namespace", namespace).with("tag", tag)
}

pub fn release(namespace: &Namespace, tag: &Tag) -> Link {
    of_release("release", namespace, tag)
}

/// A filter for this one name. Without its namespace, it would be a search.
pub fn only(name: &Name) -> String {
    format!("{}/{}", name.namespace, name.model)
}
