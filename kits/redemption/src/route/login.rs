//! A passwordless login: the page that asks for an address, the mail, and the page that takes its code.
//!
//! Every submit of a browser's is answered with a redirect, so Back and reload never ask to send a form
//! again. What the next page shows travels sealed in its URL, which keeps two tabs apart.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{Request, State},
    http::{Method, StatusCode, Uri, header, request::Parts},
    response::{IntoResponse, Redirect, Response},
    routing::{MethodFilter, MethodRouter, on},
};
use data_encoding::BASE64URL_NOPAD;
use futures_util::{FutureExt, future::BoxFuture};
use onetime::{
    BoxError, Error, ErrorKind, Keyring, Partition,
    kit::{self, Work, framed_hash},
};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::{
    Route, Success,
    cookies::VISIT,
    failed,
    serve::{LinkRequest, MAX_FORM_BYTES, has_type, message_of, wants_page},
    service::{ByCode, Stop},
};
use crate::{
    Codes, Issued, Link, Links, NewLink, Text, address,
    store::Limit,
    typed::{digits_in, tidied},
};

/// A second request for one address within this time is the same tap, and sends no second mail.
const DOUBLE_TAP: Duration = Duration::from_secs(5);
/// What goes into a URL is cut to this length.
const MAX_SHOWN_CHARS: usize = 300;
const MAILS_AT_ONCE: usize = 256;
const PARTITION: &str = "{partition}";
const SHOWN: &[u8] = b"onetime.login.page";

/// The mail that a [login](Route::login) asks you to send.
#[derive(Clone, derive_more::Debug)]
#[debug("LoginMail {{ .. }}")]
pub struct LoginMail {
    address: String,
    partition: Partition,
    url: String,
    issued: Issued,
}

impl LoginMail {
    /// Where to send it, which is also the link's subject. Anybody can ask for any address.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// The tenant whose page was used.
    pub fn partition(&self) -> &Partition {
        &self.partition
    }

    /// The link.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The code.
    pub fn code(&self) -> &str {
        self.issued.code().unwrap_or_default()
    }

    /// The link's id and expiry.
    pub fn issued(&self) -> &Issued {
        &self.issued
    }
}

type SendMail<S> =
    Box<dyn Fn(S, LoginMail) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>;

struct Login<S, T> {
    route: Arc<Route<S, T>>,
    links: Links,
    /// The host's own, since a request's `Host` header is the sender's to choose.
    origin: String,
    path: String,
    send: SendMail<S>,
    mails: Arc<Semaphore>,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Address,
    Code,
}

/// What a page shows.
#[derive(Default, Serialize, Deserialize)]
struct Shown {
    address: String,
    trouble: Option<Trouble>,
}

#[derive(Serialize, Deserialize)]
enum Trouble {
    NoAddress,
    WrongCode,
    TooManyCodes { until: i64 },
    TooManyMails { until: i64 },
    NotAccepted(Option<String>),
    Failed,
}

impl<S: Clone + Send + Sync + 'static, T: Send + 'static> Route<S, T, Link> {
    /// A whole passwordless login at `url`: a page that asks for an address, a page that takes the code, and
    /// the link's page. The route's effect starts the session. In `url`, `{partition}` stands for the
    /// request's tenant.
    ///
    /// `send` is called for every address, in the background, so that no answer and no delay shows who has an
    /// account. Send nothing to an address that may not log in, and refuse it in the effect too. Its failure is logged.
    ///
    /// It is `misconfigured` without [`respond`](Self::respond) or
    /// [`respond_each_time`](Self::respond_each_time), since nothing would give the browser its session.
    ///
    /// The forms' fields are `address` and `code`. The link's subject is the address in lower case. Only ASCII is
    /// accepted, since many collations ignore accents. The code's page can send another mail. `{partition}` may be in
    /// the URL's host or path.
    ///
    /// The pages need no script, and Back, reload and several tabs work. A double tap sends one mail, counts one guess
    /// and starts one session. A wrong code has a message, and a block or too many mails has one with the time to wait.
    /// A 4xx from your effect shows its own message. The limits are for each address, not for each caller.
    ///
    /// ```
    /// # use onetime::{Error, Onetime};
    /// # use onetime_redemption::*;
    /// # fn app(once: &Onetime) -> Result<axum::Router, Error> {
    /// Links::of(once, "login")
    ///     .route(once, async |_state, tx, link| Ok::<_, Error>([("set-cookie", "session=…")]))
    ///     .respond(async |_state, cookie| (cookie, axum::response::Redirect::to("/")))
    ///     .login("https://shop.example/login", async |_state, mail| {
    ///         // Send `mail.url()` and `mail.code()` to `mail.address()`.
    ///         Ok::<_, Error>(())
    ///     })
    /// # }
    /// ```
    pub fn login<F, E>(
        mut self,
        url: &str,
        send: impl FnOnce(S, LoginMail) -> F + Clone + Send + Sync + 'static,
    ) -> Result<Router<S>, Error>
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError>,
    {
        if matches!(self.success, Success::OurPage) {
            return Err(misconfigured(
                "a login needs `respond` or `respond_each_time`, to set its session's cookie",
            ));
        }
        let (origin, path) = origin_and_path(url)?;
        let links = self.service.as_links().ok_or(ErrorKind::Misconfigured)?.clone();
        let codes = links.codes.unwrap_or_else(Codes::new);
        let links = links.codes(codes)?;

        let pages = &mut self.pages;
        pages.texts.entry(Text::ConfirmButton).or_insert_with(|| "Log in".into());
        if !pages.texts.contains_key(&Text::ConfirmHeading) {
            pages.prompt.get_or_insert(Box::new(|link| format!("Log in as {}", link.subject())));
        }
        // The link's page lies just below the first one.
        pages.new_link_url.get_or_insert_with(|| {
            if path.contains(PARTITION) { "./".into() } else { path.clone() }
        });

        let send: SendMail<S> = Box::new(move |state, mail| {
            send.clone()(state, mail).map(|sent| sent.map_err(Into::into)).boxed()
        });
        let route = Arc::new(self);
        let login = Arc::new(Login {
            route: Arc::clone(&route),
            links,
            origin,
            path: path.clone(),
            send,
            mails: Arc::new(Semaphore::new(MAILS_AT_ONCE)),
        });
        Ok(Router::new()
            .route(&path, login.page(Step::Address))
            .route(&format!("{path}/"), login.page(Step::Address))
            .route(&format!("{path}/code"), login.page(Step::Code))
            .route(&format!("{path}/{{*token}}"), route.shared()))
    }
}

fn origin_and_path(url: &str) -> Result<(String, String), Error> {
    let url = url.trim().trim_end_matches('/');
    let example = url.replace(PARTITION, "tenant");
    let is_plain = !example.contains(['?', '#', '{', '}', '*'])
        && example
            .parse::<Uri>()
            .is_ok_and(|uri| matches!(uri.scheme_str(), Some("https" | "http")));
    let parts = url.match_indices('/').nth(2).filter(|_| is_plain).map(|(at, _)| url.split_at(at));
    let refusal =
        || misconfigured("a login needs its whole URL, such as https://shop.example/login");
    parts.map(|(origin, path)| (origin.into(), path.into())).ok_or_else(refusal)
}

fn misconfigured(detail: &'static str) -> Error {
    Error::new(ErrorKind::Misconfigured, detail)
}

impl<S: Clone + Send + Sync + 'static, T: Send + 'static> Login<S, T> {
    fn page(self: &Arc<Self>, step: Step) -> MethodRouter<S> {
        let login = Arc::clone(self);
        on(MethodFilter::GET.or(MethodFilter::POST), async move |State(state), request: Request| {
            let ((request, body), route) = (request.into_parts(), Arc::clone(&login.route));
            route.protected(request, move |request| login.answer(step, state, request, body)).await
        })
    }

    async fn answer(self: Arc<Self>, step: Step, state: S, request: Parts, body: Body) -> Response {
        let links = self.links.of_request(&request);
        if links.partition == Partition::GLOBAL
            && [&self.origin, &self.path].iter().any(|part| part.contains(PARTITION))
        {
            return misconfigured("the login's URL names a tenant, and no middleware has put a `Partition` in the request").into_response();
        }
        let shown = request.uri.query().and_then(|query| open(&links, query));
        // Without an address, there is no code to ask for.
        if step == Step::Code && shown.is_none() {
            return Redirect::to(&fill(&self.path, &links)).into_response();
        }
        let mut shown = shown.unwrap_or_default();
        if request.method != Method::POST {
            return self.show(step, &links, &request, &shown).into_response();
        }
        let wants_page = wants_page(&request);
        let submitted = self.route.options.in_time(async {
            if kit::is_from_elsewhere(&request, self.route.pages.own_origin_only) {
                return Err(Stop::PostedFromElsewhere);
            }
            let form = kit::read_body(body, MAX_FORM_BYTES, self.route.pool.uploads())
                .await
                .map_err(failed)?;
            if step == Step::Code {
                return self.enter_code(&links, state, request, &shown.address, form).await;
            }
            shown.address = tidied(&field(&form, "address"));
            self.ask(&links, state, &address(&shown.address)?).await?;
            Ok(self.go_to(
                Step::Code,
                &links,
                &Shown { address: shown.address.clone(), trouble: None },
            ))
        });
        match submitted.await.unwrap_or_else(|timed_out| Err(timed_out.into())) {
            Ok(response) => response,
            Err(stop) => self.explain(step, &links, shown.address, stop, wants_page).await,
        }
    }

    async fn ask(self: &Arc<Self>, links: &Links, state: S, address: &str) -> Result<(), Error> {
        let is_busy =
            |_| Error::new(ErrorKind::Unavailable, "too many logins' mails are on their way");
        let permit = Arc::clone(&self.mails).try_acquire_owned().map_err(is_busy)?;
        let (login, links, address) = (Arc::clone(self), links.clone(), address.to_owned());
        // The first of two taps hangs up, and it is the one that sends the mail.
        let asked = self.route.pool.run_to_end(async move {
            let pool = &login.route.pool;
            let issued = Work::run(pool, async |tx| {
                match Limit::on_taps(&links, &address).take(tx, 1, DOUBLE_TAP).await {
                    Err(error) if error.kind() == ErrorKind::RateLimited => Ok(None),
                    Err(error) => Err(error),
                    Ok(()) => links.issue(tx, NewLink::new(&address)).await.map(Some),
                }
            });
            let Some(issued) = issued.await? else { return Ok(()) };
            let url = fill(&format!("{}{}/{}", login.origin, login.path, issued.token()), &links);
            let sent =
                (login.send)(state, LoginMail { address, partition: links.partition, url, issued });
            let limit = login.route.options.time_allowed();
            pool.in_background(async move {
                let _permit = permit;
                if let Err(error) =
                    kit::within(limit, sent).await.unwrap_or_else(|late| Err(late.into()))
                {
                    tracing::error!(%error, "a login's mail was not sent");
                }
            });
            Ok(())
        });
        asked.await
    }

    async fn enter_code(
        &self,
        links: &Links,
        state: S,
        request: Parts,
        address: &str,
        form: Bytes,
    ) -> Result<Response, Stop> {
        let service =
            ByCode { links: links.clone(), subject: address.into(), guessed: Default::default() };
        let mut call =
            LinkRequest::new(state, request, digits_in(&field(&form, "code")), Box::new(service));
        call.place = format!("{} {address} {}", links.purpose, call.token);
        self.route.submit(&mut call, form.into()).await
    }

    async fn explain(
        &self,
        mut step: Step,
        links: &Links,
        address: String,
        stop: Stop,
        wants_page: bool,
    ) -> Response {
        let trouble = match stop {
            Stop::PostedFromElsewhere => {
                let error =
                    Error::new(ErrorKind::VerificationFailed, "another site posted the form");
                let page = self.route.pages.failed(&error, crate::page::Retry::Reload);
                return if wants_page {
                    (error.status(), page).into_response()
                } else {
                    error.into_response()
                };
            }
            Stop::Refused(error) if !wants_page => return error.into_response(),
            Stop::Failed(response)
                if !wants_page
                    || response.status().as_u16() < 400
                    || has_type(&response, "text/html") =>
            {
                return *response;
            }
            Stop::Failed(response) if response.status().is_server_error() => Trouble::Failed,
            Stop::Failed(mut response) => {
                Trouble::NotAccepted(message_of(&mut response).await.as_deref().map(cut))
            }
            Stop::Refused(error) => trouble_of(step, &error, links.records.now()),
        };
        // The mails that were sent still work.
        if matches!(trouble, Trouble::TooManyMails { .. }) {
            step = Step::Code;
        }
        self.go_to(step, links, &Shown { address: cut(&address), trouble: Some(trouble) })
    }

    fn go_to(&self, step: Step, links: &Links, shown: &Shown) -> Response {
        let (path, page) = (fill(&self.path, links), if step == Step::Code { "/code" } else { "" });
        seal(links, shown)
            .map(|query| Redirect::to(&format!("{path}{page}?{query}")))
            .into_response()
    }

    fn show(
        &self,
        step: Step,
        links: &Links,
        request: &Parts,
        shown: &Shown,
    ) -> Result<Response, Error> {
        let (pages, now) = (&self.route.pages, links.records.now());
        let wait = |text, until: i64| {
            let minutes = (until - now).unsigned_abs().div_ceil(60_000).to_string();
            (until > now).then(|| {
                (StatusCode::TOO_MANY_REQUESTS, pages.text(text).replace("{minutes}", &minutes))
            })
        };
        let refused = |text: &str| Some((StatusCode::UNPROCESSABLE_ENTITY, text.to_owned()));
        let (status, alert) = match &shown.trouble {
            None => None,
            Some(Trouble::NoAddress) => refused(pages.text(Text::NoAddress)),
            Some(Trouble::WrongCode) => refused(pages.text(Text::WrongCode)),
            Some(Trouble::NotAccepted(message)) => {
                refused(message.as_deref().unwrap_or(pages.text(Text::NotAccepted)))
            }
            Some(Trouble::TooManyCodes { until }) => wait(Text::TooManyCodes, *until),
            Some(Trouble::TooManyMails { until }) => wait(Text::TooManyMails, *until),
            Some(Trouble::Failed) => {
                let text = format!(
                    "{}. {}",
                    pages.text(Text::FailedHeading),
                    pages.text(Text::FailedDetail)
                );
                Some((StatusCode::SERVICE_UNAVAILABLE, text))
            }
        }
        .unzip();
        let page = match step {
            Step::Address => pages.ask_for_address(&shown.address, alert.as_deref()),
            Step::Code => {
                pages.ask_for_code(&fill(&self.path, links), &shown.address, alert.as_deref())
            }
        };
        let cookie = (step == Step::Code).then(|| VISIT.read_or_make(request)).transpose()?;
        let cookie = cookie.map(|(_, cookie)| [(header::SET_COOKIE, cookie)]);
        Ok((status.unwrap_or_default(), cookie, page).into_response())
    }
}

fn trouble_of(step: Step, error: &Error, now: i64) -> Trouble {
    let until = now + kit::millis(error.retry_after().unwrap_or_default());
    match (step, error.kind()) {
        (Step::Address, ErrorKind::InvalidRequest) => Trouble::NoAddress,
        (Step::Address, ErrorKind::RateLimited) => Trouble::TooManyMails { until },
        (Step::Code, ErrorKind::RateLimited) => Trouble::TooManyCodes { until },
        (Step::Code, _) if error.status().is_client_error() && !error.is_retryable() => {
            Trouble::WrongCode
        }
        _ => {
            tracing::error!(%error, "a login's form failed");
            Trouble::Failed
        }
    }
}

fn fill(template: &str, links: &Links) -> String {
    let name =
        String::from_iter(form_urlencoded::byte_serialize(links.partition.as_str().as_bytes()));
    template.replace(PARTITION, &name.replace('+', "%20"))
}

fn field(form: &[u8], name: &str) -> String {
    form_urlencoded::parse(form).find(|(given, _)| given == name).unwrap_or_default().1.into_owned()
}

fn cut(text: &str) -> String {
    text.chars().take(MAX_SHOWN_CHARS).collect()
}

/// Sealed, the query puts no address in a log, and no stranger's text on our page.
fn seal(links: &Links, shown: &Shown) -> Result<String, Error> {
    let json = serde_json::to_vec(shown).map_err(|_| ErrorKind::Unencodable)?;
    Ok(format!("for={}", BASE64URL_NOPAD.encode(&kit::seal(&keyring(links)?, &[SHOWN], &json)?)))
}

fn open(links: &Links, query: &str) -> Option<Shown> {
    let sealed = BASE64URL_NOPAD.decode(field(query.as_bytes(), "for").as_bytes()).ok()?;
    serde_json::from_slice(&kit::unseal(Some(&keyring(links).ok()?), &[SHOWN], &sealed).ok()?).ok()
}

fn keyring(links: &Links) -> Result<Keyring, Error> {
    Keyring::new(links.keys.macs(framed_hash([
        SHOWN,
        links.purpose.as_bytes(),
        links.partition.as_str().as_bytes(),
    ])))
}
