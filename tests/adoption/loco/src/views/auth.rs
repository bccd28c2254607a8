use crate::models::users;

#[derive(serde::Deserialize, serde::Serialize)]
pub struct LoginResponse {
    pub token: String,
    pub pid: String,
}

impl LoginResponse {
    pub fn new(user: &users::Model, token: &str) -> Self {
        Self { token: token.into(), pid: user.pid.to_string() }
    }
}
