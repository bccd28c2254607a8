use axum::response::{IntoResponse, Response};

/// Lets `?` pass on onetime's errors and Loco's, each with its own status and body.
pub struct AppError(Box<Response>);

impl From<onetime::Error> for AppError {
    fn from(error: onetime::Error) -> Self {
        Self(Box::new(error.into_response()))
    }
}

impl From<sea_orm::DbErr> for AppError {
    fn from(error: sea_orm::DbErr) -> Self {
        onetime::Error::from(error).into()
    }
}

impl From<loco_rs::Error> for AppError {
    fn from(error: loco_rs::Error) -> Self {
        Self(Box::new(error.into_response()))
    }
}

impl From<loco_rs::model::ModelError> for AppError {
    fn from(error: loco_rs::model::ModelError) -> Self {
        loco_rs::Error::from(error).into()
    }
}

impl IntoResponse for AppError {
    fn into_response(self) -> Response {
        *self.0
    }
}
