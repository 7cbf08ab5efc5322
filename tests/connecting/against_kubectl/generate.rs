//! Makes up kubeconfigs, lists of them, flags and environments. Every address in them is a stand-in's.
//!
//! Go gives loopback no proxy from the environment. `0.0.0.0` leads to this machine too, and does get one.

use fastrand::Rng;

use super::world::Case;

const SERVERS: &[&str] = &[
    "https://127.0.0.1:<a>",
    "https://localhost:<b>/",
    "https://0.0.0.0:<a>",
    "https://0.0.0.0:<b>/k8s/c-1",
    "https://0.0.0.0:<b>/k8s/?a=b",
    "http://0.0.0.0:<plain>",
    "0.0.0.0:<plain>",
];
const PROXIES: &[&str] = &[
    "http://127.0.0.1:<p>",
    "http://me:p%40ss@127.0.0.1:<q>/",
    "socks5://127.0.0.1:<q>",
    "socks5://me:pw@127.0.0.1:<p>",
    "127.0.0.1:<p>",
];
const NO_PROXY: &[&str] =
    &["*", "0.0.0.0", "0.0.0.0:<a>", "a.test, 0.0.0.0:<b>,", "0.0.0.0/8", "10.0.0.0/8,,.test", ".0", "a.test,*", ""];
const NAMES: &[&str] = &["one", "two"];

type Fields = Vec<(&'static str, String)>;

struct Generator {
    random: Rng,
    /// Where kubectl would refuse or ignore a flag because of these fields, `deploy` lets the flag win.
    left_out: &'static [&'static str],
}

pub fn case(seed: u64, has_pods: bool) -> Case {
    let mut it = Generator { random: Rng::with_seed(seed), left_out: &[] };
    let is_in_a_pod = it.chance(25) && has_pods;
    let flags = it.flags(is_in_a_pod);
    let files = ["first", "sub/second", ".kube/config"].map(|name| (name, it.kubeconfig())).to_vec();
    let lists = [
        "first",
        "first:sub/second",
        "sub/second:first",
        ":missing:sub/second::first:",
        "empty:first:first",
        "",
        "missing",
    ];
    let mut variables = vec![("KUBECONFIG", it.pick(&lists))];
    for (names, values, percent) in [
        (&["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY"][..], PROXIES, 30),
        (&["NO_PROXY", "no_proxy"], NO_PROXY, 25),
        (&["POD_NAMESPACE"], &["of-the-pod"], 40),
    ] {
        for name in names {
            if it.chance(percent) {
                variables.push((name, if it.chance(15) { String::new() } else { it.pick(values) }));
            }
        }
    }
    Case { files, variables, flags, is_in_a_pod, is_utf16: it.chance(5) }
}

fn quoted(text: &str) -> String {
    format!("\"{text}\"")
}

fn map(fields: &[(&str, String)]) -> String {
    format!("{{{}}}", fields.iter().map(|(key, value)| format!("\"{key}\": {value}")).collect::<Vec<_>>().join(", "))
}

impl Generator {
    fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    fn pick(&mut self, choices: &[&str]) -> String {
        choices[self.random.usize(..choices.len())].to_owned()
    }

    /// A field that is set `percent` of the time, and then may be set twice. Otherwise it is absent, null or `empty`.
    fn raw(&mut self, key: &'static str, percent: u8, values: &[&str], empty: &str) -> Fields {
        let values = match self.chance(percent) && !self.left_out.contains(&key) {
            true => (0..1 + u8::from(self.chance(10))).map(|_| self.pick(values)).collect(),
            false if self.chance(25) => vec![self.pick(&[empty, "null"])],
            false => Vec::new(),
        };
        values.into_iter().map(|value| (key, value)).collect()
    }

    fn text(&mut self, key: &'static str, percent: u8, values: &[&str]) -> Fields {
        let values: Vec<String> = values.iter().map(|value| quoted(value)).collect();
        self.raw(key, percent, &values.iter().map(String::as_str).collect::<Vec<_>>(), "\"\"")
    }

    /// A PEM file by its name or as data, and now and then as both.
    fn pem(&mut self, [file_key, data_key]: [&'static str; 2], is_set: bool, name: &str) -> Fields {
        let (as_file, as_data) = match (is_set, self.chance(50)) {
            (false, _) => (0, 0),
            (true, true) => (100, 3),
            (true, false) => (3, 100),
        };
        let data = self.text(data_key, as_data, &[&format!("<{name}>"), &format!("<wrapped {name}>")]);
        [self.text(file_key, as_file, &[name]), data].concat()
    }

    fn cluster(&mut self) -> Fields {
        let has_authority = self.chance(90);
        let authorities: &[&str] = if self.chance(5) { &["other.crt", "1.key"] } else { &["ca.crt", "bundle.crt"] };
        let authority = self.pick(authorities);
        [
            self.text("server", 95, SERVERS),
            self.pem(["certificate-authority", "certificate-authority-data"], has_authority, &authority),
            self.raw("insecure-skip-tls-verify", if has_authority { 3 } else { 80 }, &["true", "yes"], "false"),
            self.text("tls-server-name", 10, &["localhost", "localhost", "other.test"]),
            self.text("proxy-url", 15, PROXIES),
            self.raw("disable-compression", 10, &["true"], "false"),
            self.raw(
                "extensions",
                50,
                &[r#"[{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}]"#],
                "[]",
            ),
        ]
        .concat()
    }

    fn exec(&mut self) -> String {
        let versions = ["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"];
        let fields = [
            self.text("apiVersion", 97, &versions),
            self.text("command", 97, &["sh", "/bin/sh", "sh", "./sh"]),
            self.raw("args", 97, &[r#"["plugin"]"#, r#"["plugin", "word"]"#], "[]"),
            self.raw("env", 40, &[r#"[{"name": "ROLE", "value": "admin"}]"#, r#"[{"name": "ROLE"}]"#], "[]"),
            self.text("interactiveMode", 85, &["Never", "IfAvailable", "Never", "IfAvailable", "Always"]),
            self.raw("provideClusterInfo", 50, &["true"], "false"),
        ];
        map(&fields.concat())
    }

    fn user(&mut self) -> Fields {
        let (has_certificate, impersonates, exec) = (self.chance(30), self.chance(20), self.exec());
        let (has_key, has_password) = (self.chance(if has_certificate { 95 } else { 5 }), self.chance(12));
        let (key, others) = (if self.chance(5) { "2.key" } else { "1.key" }, if has_password { 5 } else { 40 });
        let details = if impersonates { 50 } else { 1 };
        [
            self.text("token", others, &["first", "second", "third", "fourth", "fifth", "wrapped\\n"]),
            self.text("tokenFile", others / 2, &["token", "./token", "../sub/../token", "token", "empty", "missing"]),
            self.text("username", if has_password { 90 } else { 0 }, &["me"]),
            self.text("password", if has_password { 90 } else { 0 }, &["pass:word"]),
            self.pem(["client-certificate", "client-certificate-data"], has_certificate, "1.crt"),
            self.pem(["client-key", "client-key-data"], has_key, key),
            self.raw("exec", 55, &[&exec], "null"),
            self.text("as", if impersonates { 100 } else { 0 }, &["zoë", "system:robot"]),
            self.text("as-uid", details, &["7"]),
            self.raw("as-groups", details, &[r#"["g", "h"]"#], "[]"),
            self.raw("as-user-extra", details, &[r#"{"a.test/scope": ["x", "y"]}"#], "{}"),
        ]
        .concat()
    }

    fn context(&mut self) -> Fields {
        let namespaces = ["shop", "default"];
        [self.text("cluster", 92, NAMES), self.text("user", 95, NAMES), self.text("namespace", 50, &namespaces)]
            .concat()
    }

    fn list(&mut self, key: &'static str, noun: &str, body: fn(&mut Self) -> Fields) -> Fields {
        let mut entries = Vec::new();
        for (name, percent) in [("one", 93), ("two", 93), ("one", 1)] {
            let body = if self.chance(3) { self.pick(&["null", "{}"]) } else { map(&body(self)) };
            let entry = map(&[("name", quoted(name)), (noun, body), ("unknown", "1".to_owned())]);
            entries.extend(self.chance(percent).then_some(entry));
        }
        self.raw(key, 96, &[&format!("[{}]", entries.join(",\n  "))], "[]")
    }

    fn kubeconfig(&mut self) -> String {
        let fields = [
            self.text("apiVersion", 70, &["v1"]),
            self.text("kind", 70, &["Config"]),
            self.raw("preferences", 50, &["{}"], "null"),
            self.text("current-context", 85, NAMES),
            self.list("contexts", "context", Self::context),
            self.list("clusters", "cluster", Self::cluster),
            self.list("users", "user", Self::user),
        ]
        .concat();
        let block = || fields.iter().map(|(key, value)| format!("{key}: {value}\n")).collect::<String>();
        match self.random.u8(..8) {
            0 | 1 => map(&fields),
            2 => block().replace('\n', "\r\n"),
            3 => format!("---\n{}---\ncurrent-context: never\n", block()),
            _ => block(),
        }
    }

    fn flags(&mut self, is_in_a_pod: bool) -> Vec<String> {
        let mut choices = vec![
            ("kubeconfig", &["first", "sub/second", ""][..]),
            ("context", &["one", "two", ""]),
            ("cluster", NAMES),
            ("user", NAMES),
            ("namespace", &["flagged", ""]),
            ("server", &["https://0.0.0.0:<b>", "http://127.0.0.1:<plain>", ""]),
        ];
        // With any of these, kubectl no longer falls back on the pod's own cluster.
        if !is_in_a_pod {
            choices.extend([
                ("as", &["flagged"][..]),
                ("as-group", &["flagged"]),
                ("certificate-authority", &["ca.crt", ""]),
                ("insecure-skip-tls-verify", &["true"]),
                ("tls-server-name", &["localhost", ""]),
                ("disable-compression", &["true"]),
            ]);
        }
        let mut flags = Vec::new();
        for (name, values) in choices {
            if self.chance(8) {
                flags.push(format!("--{name}={}", self.pick(values)));
            }
        }
        let (login, left_out): (&[&str], &[&str]) = match self.random.u8(..20) {
            0 | 1 => (&["--token=flagged"], &["tokenFile", "username", "password"]),
            2 if !is_in_a_pod => (&["--username=flagged", "--password=secret"], &["token", "tokenFile"]),
            3 if !is_in_a_pod => {
                (&["--client-certificate=2.crt", "--client-key=2.key"], &["client-certificate-data", "client-key-data"])
            }
            _ => (&[], &[]),
        };
        self.left_out = left_out;
        flags.into_iter().chain(login.iter().map(|flag| (*flag).to_owned())).collect()
    }
}
