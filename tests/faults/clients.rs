//! Clients that send duplicates at once, retry what is retryable, and sometimes walk away.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex, RwLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::join_all;
use onetime_tests::receiver::SECRET;
use onetime_webhook::{Provider, testing::Signer};

use crate::checker::Answer;

const KINDS: [&str; 9] =
    ["charge", "charge", "order", "order", "hook", "hook", "link", "link", "card"];

pub struct Clients {
    pub app_urls: RwLock<Vec<String>>,
    pub sent: AtomicU64,
    pub answers: Mutex<Vec<(String, Answer)>>,
    /// How many requests ended in each way.
    pub tally: Mutex<BTreeMap<String, u64>>,
    next_job: AtomicU64,
    http: reqwest::Client,
}

impl Clients {
    pub fn new(app_urls: Vec<String>) -> Self {
        Self {
            app_urls: RwLock::new(app_urls),
            sent: 0.into(),
            answers: Mutex::default(),
            tally: Mutex::default(),
            next_job: 0.into(),
            http: onetime_tests::client(),
        }
    }

    /// Asks for one new effect, through up to three racing senders.
    pub async fn job(&self, random: &mut fastrand::Rng) {
        let kind = KINDS[random.usize(..KINDS.len())];
        let name = format!("{kind}-{}", self.next_job.fetch_add(1, Relaxed));
        let mut path = format!("{kind}/{name}");
        if kind == "link" {
            match self.see_through(&format!("issue/{name}"), &name, random.fork(), u32::MAX).await {
                Some(Answer::Done(token)) => path = format!("link/{token}"),
                other => panic!("{name} was not issued: {other:?}"),
            }
        }
        let attempts = if random.u8(..10) == 0 { 1 } else { u32::MAX };
        let senders =
            (0..random.u8(1..=3)).map(|_| self.see_through(&path, &name, random.fork(), attempts));
        let answers = join_all(senders).await.into_iter().flatten();
        self.answers.lock().unwrap().extend(answers.map(|answer| (name.clone(), answer)));
    }

    async fn see_through(
        &self,
        path: &str,
        name: &str,
        mut random: fastrand::Rng,
        attempts: u32,
    ) -> Option<Answer> {
        for attempt in 0..attempts {
            let url = random.choice(&*self.app_urls.read().unwrap()).unwrap().clone();
            let (ending, answer) = self
                .send(&format!("{url}/{path}"), name)
                .await
                .unwrap_or(("no answer".into(), None));
            *self.tally.lock().unwrap().entry(ending).or_default() += 1;
            if answer.is_some() {
                return answer;
            }
            tokio::time::sleep(Duration::from_millis(random.u64(..20 << attempt.min(5)))).await;
        }
        None
    }

    async fn send(&self, url: &str, name: &str) -> reqwest::Result<(String, Option<Answer>)> {
        self.sent.fetch_add(1, Relaxed);
        let signed = Signer::new(Provider::standard(), SECRET).id(name).request("").unwrap();
        let request = self.http.post(url).headers(signed.into_parts().0.headers);
        let response = request.header("idempotency-key", name).send().await?;
        if response.status().is_success() {
            return Ok(("success".into(), Some(Answer::Done(response.text().await?))));
        }
        let is_retryable = response.headers().contains_key("retry-after");
        let problem: serde_json::Value = response.json().await?;
        let code = problem["code"].as_str().unwrap();
        Ok(match code {
            "rolled_back" => ("cancelled".into(), None),
            "nonce_already_used" => (code.into(), Some(Answer::Done(String::new()))),
            _ => (code.into(), (!is_retryable).then(|| Answer::Refused(code.into()))),
        })
    }
}
