use std::env::var;

use onetime::BoxError;

use crate::secrets;

pub struct Settings {
    pub database_url: String,
    pub listen: String,
    pub allowed_networks: Vec<String>,
    pub notify_url: Option<String>,
    pub notify_secret: String,
    pub admin_password: String,
    pub link_secret: String,
    pub seal_secret: String,
    pub stripe_secret: String,
    pub github_secret: String,
    pub standard_secret: String,
}

impl Settings {
    pub fn from_env() -> Result<Self, BoxError> {
        Ok(Self {
            database_url: var("DATABASE_URL")
                .unwrap_or_else(|_| "sqlite://shop.sqlite?mode=rwc".into()),
            listen: var("SHOP_LISTEN").unwrap_or_else(|_| "127.0.0.1:3000".into()),
            allowed_networks: var("SHOP_ALLOW_NETWORKS")
                .unwrap_or_default()
                .replace(',', " ")
                .split_whitespace()
                .map(Into::into)
                .collect(),
            notify_url: var("SHOP_NOTIFY_URL").ok().filter(|url| !url.is_empty()),
            notify_secret: secret("SHOP_NOTIFY_SECRET")?,
            admin_password: match var("SHOP_ADMIN_PASSWORD") {
                Ok(password) if !password.is_empty() => password,
                _ => secrets::random()?,
            },
            link_secret: secret("SHOP_LINK_SECRET")?,
            seal_secret: secret("SHOP_SEAL_SECRET")?,
            stripe_secret: secret("SHOP_STRIPE_SECRET")?,
            github_secret: secret("SHOP_GITHUB_SECRET")?,
            standard_secret: secret("SHOP_STANDARD_SECRET")?,
        })
    }
}

/// A secret that is not set is made up for this run.
fn secret(name: &str) -> Result<String, BoxError> {
    // Hex is also base64, which Standard Webhooks wants.
    Ok(var(name).or_else(|_| secrets::random().map(|random| format!("whsec_{random}")))?)
}
