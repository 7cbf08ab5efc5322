//! Answers a registry's demand for credentials, with the password itself or with a token.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Method, header};
use url::Url;

use super::credentials::RegistryAuth;
use super::http::{Answer, Transfer};
use super::{Error, Http};

impl Http {
    /// The `Authorization` header to try next, if there is one.
    pub(super) async fn meet_challenge(
        &self,
        refusal: &Answer,
        auth: &RegistryAuth,
    ) -> Result<Option<HeaderValue>, Error> {
        let basic = match auth {
            RegistryAuth::Basic(user, password) => {
                sensitive(&format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
            }
            RegistryAuth::Anonymous => None,
        };
        let Some(service) = self.token_service(refusal)? else { return Ok(basic) };
        let answer = self.exchange(Method::GET, &service, basic, &Transfer::default()).await?;
        if !answer.status.is_success() {
            let cause = format!("the registry's token service answered HTTP {}", answer.status);
            let error = Error::of_status(answer.status.as_u16(), cause, self.endpoint.host());
            return Err(error.retry_after(answer.retry_after()));
        }
        let grant = answer.json();
        let token = grant["token"].as_str().filter(|token| !token.is_empty()).or(grant["access_token"].as_str());
        token.and_then(|token| sensitive(&format!("Bearer {token}"))).map(Some).ok_or_else(Error::unusable_token)
    }

    /// Where to ask for a token, if the challenge is for one.
    fn token_service(&self, refusal: &Answer) -> Result<Option<Url>, Error> {
        let challenges = refusal.header(header::WWW_AUTHENTICATE).filter_map(|it| http_auth::parse_challenges(it).ok());
        let Some(bearer) = challenges.flatten().find(|it| it.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(None);
        };
        let parameter = |name: &str| {
            bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_unescaped())
        };
        let realm = parameter("realm").and_then(|realm| Url::parse(&realm).ok());
        let Some(mut realm) = realm.filter(|realm| self.endpoint.may_lead_to(realm)) else {
            return Err(Error::Request("the registry names no token service that speaks HTTPS".to_owned()));
        };
        // Registries differ in what they call the right to delete, so ask for the scope that this one names.
        let scopes = parameter("scope").unwrap_or_default();
        realm
            .query_pairs_mut()
            .extend_pairs(parameter("service").map(|service| ("service", service)))
            .extend_pairs(scopes.split_whitespace().map(|scope| ("scope", scope)));
        Ok(Some(realm))
    }
}

fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}
