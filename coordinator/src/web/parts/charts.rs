//! Plots, as SVG. Both axes start at zero, unless they count revisions.

use std::time::Duration;

use maud::{Markup, html};
use trtfarm_base::text::join;
use trtfarm_base::{size, time};

use super::Tone;

const LEFT: f64 = 78.0;
const RIGHT: f64 = 420.0;
const TOP: f64 = 18.0;
const BOTTOM: f64 = 170.0;

pub struct Axis {
    least: f64,
    middle: f64,
    most: f64,
    show: fn(f64) -> String,
}

impl Axis {
    /// From zero to somewhat past the largest of `values`.
    pub fn over(values: impl IntoIterator<Item = f64>, show: fn(f64) -> String) -> Self {
        let most = values.into_iter().fold(0.0, f64::max) * 1.2;
        Self { least: 0.0, middle: most / 2.0, most, show }
    }

    /// For whole numbers.
    pub fn counting(least: u64, most: u64, show: fn(f64) -> String) -> Self {
        Self { least: least as f64, middle: least.midpoint(most) as f64, most: most as f64, show }
    }

    fn place(&self, value: f64, start: f64, end: f64) -> f64 {
        let share = (value - self.least) / (self.most - self.least).max(f64::MIN_POSITIVE);
        (start + (end - start) * share.clamp(0.0, 1.0)).round()
    }

    fn ticks(&self) -> Vec<f64> {
        let mut ticks = vec![self.least, self.middle, self.most];
        ticks.dedup();
        ticks
    }
}

/// One trial or one revision.
pub struct Point {
    pub x: f64,
    pub y: f64,
    pub tone: Tone,
    pub title: String,
    pub is_picked: bool,
}

pub struct Plot {
    pub across: Axis,
    pub up: Axis,
    /// What the axis across is of.
    pub caption: &'static str,
}

impl Plot {
    fn x(&self, value: f64) -> f64 {
        self.across.place(value, LEFT, RIGHT)
    }

    fn y(&self, value: f64) -> f64 {
        self.up.place(value, BOTTOM, TOP)
    }

    pub fn draw(&self, description: &str, marks: Markup) -> Markup {
        html! { svg .chart viewBox="0 0 460 212" role="img" aria-label=(description) {
            @for value in self.up.ticks() {
                line .grid x1=(LEFT) x2=(RIGHT) y1=(self.y(value)) y2=(self.y(value)) {}
                text x=(LEFT - 10.0) y=(self.y(value) + 4.0) text-anchor="end" { @if value == 0.0 { "0" } @else { ((self.up.show)(value)) } }
            }
            @for value in self.across.ticks() {
                text x=(self.x(value)) y=(BOTTOM + 18.0) text-anchor="middle" { ((self.across.show)(value)) }
            }
            text x=((LEFT + RIGHT) / 2.0) y=(BOTTOM + 37.0) text-anchor="middle" { (self.caption) }
            (marks)
        } }
    }

    pub fn line(&self, points: impl IntoIterator<Item = (f64, f64)>) -> Markup {
        let points = points.into_iter().map(|(x, y)| format!("{},{}", self.x(x), self.y(y)));
        html! { polyline .trace points=(join(points, " ")) {} }
    }

    /// One that did not pass is hollow, so that colour alone says nothing.
    pub fn points(&self, points: &[Point]) -> Markup {
        html! { @for point in points {
            @let (x, y) = (self.x(point.x), self.y(point.y));
            circle class={ "point " (point.tone) @if point.tone <= Tone::Warn { " hollow" } } cx=(x) cy=(y) r="4.5" { title { (point.title) } }
            @if point.is_picked {
                circle .pick cx=(x) cy=(y) r="9" {}
                text .picked x=(x + if x < LEFT + 60.0 { 14.0 } else { -14.0 }) y=(y + 4.0) text-anchor=(if x < LEFT + 60.0 { "start" } else { "end" }) { "picked" }
            }
        } }
    }

    /// A limit on what is up.
    pub fn ceiling(&self, value: f64, name: &str) -> Markup {
        html! {
            line .limit x1=(LEFT) x2=(RIGHT) y1=(self.y(value)) y2=(self.y(value)) {}
            text x=(LEFT + 4.0) y=(self.y(value) - 6.0) { (name) }
        }
    }

    /// A limit on what is across.
    pub fn wall(&self, value: f64, name: &str) -> Markup {
        html! {
            line .limit x1=(self.x(value)) x2=(self.x(value)) y1=(TOP) y2=(BOTTOM) {}
            text x=(self.x(value)) y=(TOP - 6.0) text-anchor="middle" { (name) }
        }
    }
}

pub fn whole(value: f64) -> String {
    format!("{value:.0}")
}

/// `samples` are milliseconds and bytes, in order.
pub fn memory(what: &str, samples: &[(u64, u64)]) -> Markup {
    let seconds = samples.last().map_or(0, |(millis, _)| millis.div_ceil(1000));
    let peak = samples.iter().map(|(_, bytes)| *bytes).max().unwrap_or(0);
    let plot = Plot {
        across: Axis::counting(0, seconds, |seconds| {
            time::span(Duration::from_secs(seconds as u64))
        }),
        up: Axis::over([peak as f64], super::bytes),
        caption: "time since the attempt started",
    };
    let points = || samples.iter().map(|(millis, bytes)| (*millis as f64 / 1000.0, *bytes as f64));
    plot.draw(
        &format!("{what} over time, at most {}", size::show(peak)),
        html! {
            (plot.line(points()))
            @for (x, y) in points() { circle .busy cx=(plot.x(x)) cy=(plot.y(y)) r="2" {} }
        },
    )
}
