//! The two pages: the report of `diff` and `info`, and the browser of `serve`.
//!
//! Each is one file that needs no network. They share their style, and the functions in `common.js`.

/// A page's markup and its own script.
pub struct Page {
    markup: &'static str,
    script: &'static str,
}

pub const REPORT: Page = Page {
    markup: include_str!("report.html"),
    script: concat!(
        include_str!("treemap.js"),
        include_str!("cards.js"),
        include_str!("report.js")
    ),
};
#[cfg(feature = "serve")]
pub const BROWSER: Page =
    Page { markup: include_str!("browser.html"), script: include_str!("browser.js") };

impl Page {
    /// All its modules as one, which needs no imports.
    pub fn script(&self) -> String {
        let lines = include_str!("common.js").lines().chain(self.script.lines());
        let lines = lines.filter(|line| !line.starts_with("import "));
        Vec::from_iter(lines.map(|line| line.strip_prefix("export ").unwrap_or(line))).join("\n")
    }

    /// The whole page, with `content` in place of the words "the data" and their quotes.
    pub fn with_data(&self, content: &str) -> String {
        // The data goes in last, so that nothing in it is taken for a placeholder.
        self.markup
            .replace("/* style */", include_str!("style.css"))
            .replace("/* script */", &self.script())
            .replace(r#""the data""#, content)
    }
}
