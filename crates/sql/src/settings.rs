//! `SET`: the keys that change a result or how the job runs, and those that only tune Flink.

use std::collections::BTreeMap;
use std::time::Duration;

use sluiceway::Settings;
use sqlparser::ast::Ident;

use crate::Result;
use crate::catalog::Config;
use crate::connectors::Options;
use crate::value::time::Zone;

/// What the keys start with that cannot change a result.
const TUNING: &str = "table.exec.mini-batch. table.optimizer. table.exec.resource. table.exec.async-lookup.buffer-capacity \
    table.exec.sink.upsert-materialize table.exec.sink.keyed-shuffle table.exec.rank.topn-cache-size table.exec.uid. \
    table.exec.deduplicate. table.generated-code. table.dml-sync table.display. table.dynamic-table-options. \
    table.exec.simplify-operator-name-enabled pipeline.object-reuse pipeline.operator-chaining pipeline.max-parallelism \
    pipeline.auto-watermark-interval execution.buffer-timeout execution.checkpointing. state.backend state.checkpoints.num-retained \
    restart-strategy taskmanager. jobmanager. heartbeat. metrics. sql-client.";

/// The keys that are set, with their values.
#[derive(Default)]
pub(crate) struct Keys(pub(crate) BTreeMap<String, (Ident, Ident)>);

/// What a script asks of its job.
#[derive(Default)]
pub(crate) struct Wishes {
    pub(crate) name: Option<String>,
    parallelism: Option<std::num::NonZeroUsize>,
    checkpoints: Option<String>,
    checkpoint_interval: Option<Duration>,
    idle_timeout: Option<Duration>,
}

impl Keys {
    pub(crate) fn read(&self) -> Result<(Config, Wishes)> {
        let keys = Options::new(&Vec::from_iter(self.0.values().cloned()))?;
        let zone =
            keys.parsed("table.local-time-zone", "a time zone, such as 'Asia/Shanghai' or 'GMT+08:00'", Zone::parse)?;
        let ttl = keys.duration("table.exec.state.ttl")?.filter(|ttl| !ttl.is_zero());
        let changes_repeat = keys.flag("table.exec.source.cdc-events-duplicate", false)?;
        keys.choice("execution.runtime-mode", &[("streaming", ())])?;
        keys.choice("table.sql-dialect", &[("default", ())])?;
        keys.choice("table.exec.sink.not-null-enforcer", &[("error", ())])?;
        keys.choice("table.exec.legacy-cast-behaviour", &[("disabled", ())])?;
        let folder = keys.get("execution.checkpointing.dir").or(keys.get("state.checkpoints.dir"));
        let wishes = Wishes {
            name: keys.get("pipeline.name").map(str::to_owned),
            parallelism: keys.number("parallelism.default")?,
            checkpoints: folder.map(|folder| folder.strip_prefix("file://").unwrap_or(folder).to_owned()),
            checkpoint_interval: keys.duration("execution.checkpointing.interval")?,
            idle_timeout: keys
                .duration("table.exec.source.idle-timeout")?
                .map(|it| if it.is_zero() { Duration::MAX } else { it }),
        };
        let tuning = self.0.keys().filter(|key| TUNING.split_whitespace().any(|start| key.starts_with(start)));
        keys.accept(&Vec::from_iter(tuning.map(String::as_str)));
        keys.refuse_others().map(|()| (Config { zone: zone.unwrap_or(Zone::UTC), ttl, changes_repeat }, wishes))
    }
}

impl Wishes {
    /// Changes only the settings that have their defaults.
    pub(crate) fn apply(&self, settings: &mut Settings) {
        let defaults = Settings::default();
        settings.parallelism = settings.parallelism.or(self.parallelism);
        settings.checkpoints = settings.checkpoints.take().or(self.checkpoints.clone());
        let durations = [
            (&mut settings.checkpoint_interval, defaults.checkpoint_interval, self.checkpoint_interval),
            (&mut settings.idle_timeout, defaults.idle_timeout, self.idle_timeout),
        ];
        for (setting, default, wish) in durations {
            *setting = wish.filter(|_| *setting == default).unwrap_or(*setting);
        }
    }
}
