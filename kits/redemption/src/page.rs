use onetime::{Error, ErrorKind};

/// What a browser is to be shown.
#[derive(Debug)]
#[non_exhaustive]
pub enum Page<'a, L> {
    /// The link is valid. Show a `<form method="post">` that only a person submits.
    Confirm(&'a L),
    /// The link has just been redeemed.
    Done,
    /// The link cannot be used, or not now.
    Refused(&'a Error),
}

/// Makes text safe to put in HTML, between tags or in a quoted attribute.
pub fn escape(text: &str) -> String {
    html_escape::encode_quoted_attribute(text).into_owned()
}

pub(crate) fn plain<L>(page: &Page<'_, L>, prompt: impl FnOnce(&L) -> String) -> String {
    const ASK_AGAIN: &str = "Ask for a new one.";
    let (heading, text) = match page {
        Page::Confirm(link) => {
            let form = r#"<form method="post"><button>Continue</button></form>"#;
            return render(&prompt(link), "This link works once.", form);
        }
        Page::Done => ("Done", "You can close this page."),
        Page::Refused(error) => match error.kind() {
            ErrorKind::AlreadyUsed => (
                "This link has been used",
                "It works only once. If you need it again, ask for a new one.",
            ),
            ErrorKind::Expired => ("This link has expired", ASK_AGAIN),
            ErrorKind::Revoked => (
                "This link was cancelled",
                "Use the latest one that you were sent, or ask for a new one.",
            ),
            ErrorKind::VerificationFailed => {
                ("This link is not valid", "Check that you copied all of it.")
            }
            _ => ("That did not work", "Try again in a moment."),
        },
    };
    render(heading, text, "")
}

fn render(heading: &str, text: &str, form: &str) -> String {
    format!(include_str!("page.html"), heading = escape(heading), text = text, form = form)
}
