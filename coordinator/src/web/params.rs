//! What a page's address asks for.

use std::str::FromStr;

use axum::http::Uri;
use trtfarm_core::api::JobFilter;
use trtfarm_core::id::Serial;
use trtfarm_core::scope::NamePattern;
use trtfarm_core::{Problem, Result, Timestamp};

use super::link::Link;

const DAY_MILLIS: i64 = 86_400_000;

pub struct Params(Link);

impl Params {
    /// A form sends its blank fields too, and they count as not given.
    pub fn of(uri: &Uri) -> Self {
        let page = if uri.path() == "/" { "./" } else { &uri.path()[1..] };
        let pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let given = pairs.filter(|(_, value)| !value.trim().is_empty());
        Self(given.fold(Link::to(page), |link, (name, value)| link.with(&name, value.trim())))
    }

    /// The page's own address.
    pub fn link(&self) -> Link {
        self.0.clone()
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.query().iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn get<T: FromStr<Err = Problem>>(&self, name: &str) -> Result<Option<T>> {
        self.text(name).map(str::parse).transpose()
    }

    pub fn require<T: FromStr<Err = Problem>>(&self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| {
            Problem::input(format!("this page's address lacks `{name}`"))
                .hint("Check that the whole link was copied.")
        })
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &str| {
            text.parse()
                .map_err(|_| Problem::input(format!("`{text}` is not a number for `{name}`")))
        };
        self.text(name).map(parse).transpose()
    }

    /// Whether `text` has what was typed for `name`, in any letter case.
    pub fn finds(&self, name: &str, text: &str) -> bool {
        self.text(name).is_none_or(|part| text.to_lowercase().contains(&part.to_lowercase()))
    }

    /// A plain word finds the models that have it in their name, in any namespace.
    pub fn names(&self) -> Result<Option<NamePattern>> {
        let Some(pattern) = self.get::<NamePattern>("name")? else { return Ok(None) };
        if pattern.as_str().contains(['*', '/']) {
            return Ok(Some(pattern.or_in_any_namespace()));
        }
        format!("*/*{pattern}*").parse().map(Some)
    }

    /// The filter of a list of jobs or requests, and the serial that all of them are before.
    pub fn job_filter(&self) -> Result<(JobFilter, Option<Serial>)> {
        let filter = JobFilter {
            status: self.get("status")?,
            name: self.names()?,
            target: self.get("target")?,
            agent: self.get("agent")?,
            since: self.midnight("from", 0)?,
        };
        let end = self.midnight("to", 1)?.map(|time| Serial::new(time, 0));
        Ok((filter, end.into_iter().chain(self.get("before")?).min()))
    }

    /// The start of a day, or of one so many `days_later`, where `offset` is the minutes east of UTC.
    fn midnight(&self, name: &str, days_later: i64) -> Result<Option<Timestamp>> {
        let Some(day) = self.text(name) else { return Ok(None) };
        let in_utc: Timestamp = format!("{day}T00:00:00Z").parse().map_err(|_| {
            Problem::input(format!("`{day}` is not a date")).hint("Write it like 2027-01-31.")
        })?;
        let offset = i64::from(self.number::<i16>("offset")?.unwrap_or(0)) * 60_000;
        let millis = in_utc.millis().saturating_add_signed(days_later * DAY_MILLIS - offset);
        // A serial has room for no later time.
        Ok(Some(Timestamp::from_millis(millis.min((1 << 45) - 1))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn params(query: &str) -> Params {
        Params::of(&format!("/jobs?{query}").parse().unwrap())
    }

    #[test]
    fn a_range_of_days_is_in_the_readers_time_zone_and_includes_its_last() {
        let (filter, before) =
            params("from=2027-01-02&to=2027-01-03&offset=60&status=").job_filter().unwrap();
        assert_eq!(filter.since.unwrap().to_string(), "2027-01-01T23:00:00Z");
        assert_eq!(before.unwrap().created().to_string(), "2027-01-03T23:00:00Z");
        assert!(
            params("to=9999-01-01").job_filter().unwrap().1.unwrap().as_str().starts_with("zzzz")
        );
        assert_eq!(params("from=soon").job_filter().unwrap_err().message, "`soon` is not a date");
    }

    #[test]
    fn a_word_is_a_search_and_a_full_name_is_exact() {
        let finds = |typed: &str, name: &str| {
            params(&format!("name={typed}"))
                .names()
                .unwrap()
                .unwrap()
                .matches(&name.parse().unwrap())
        };
        assert!(finds("+tect+", "team/detector") && finds("det*", "team/detector"));
        assert!(finds("default/detector", "detector") && !finds("default/det", "detector"));
    }
}
