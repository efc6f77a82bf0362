//! A schema, with those that it refers to.

use std::collections::HashMap;
use std::sync::Arc;

use apache_avro::Schema;
use apache_avro::schema::{Name, ResolvedSchema};
use sluiceway_connector::{Error, Result};

pub(crate) struct Schemas {
    pub(crate) root: Schema,
    /// Each comes after those that it refers to.
    references: Vec<Schema>,
    named: HashMap<Name, Schema>,
}

impl Schemas {
    pub(crate) fn parse(root: &str, references: &[String]) -> Result<Arc<Self>> {
        let invalid = |cause| Error::lasting(cause).at("the Avro schema is not valid");
        let (root, references) = Schema::parse_str_with_list(root, references).map_err(invalid)?;
        let schemas = Self { root, references, named: HashMap::new() };
        let resolved = schemas.resolved().map_err(invalid)?;
        let named = resolved.get_names().iter().map(|(name, &schema)| (name.clone(), schema.clone())).collect();
        Ok(Arc::new(Self { named, ..schemas }))
    }

    pub(crate) fn resolved(&self) -> apache_avro::AvroResult<ResolvedSchema<'_>> {
        ResolvedSchema::new_with_schemata(self.references.iter().chain([&self.root]).collect())
    }

    /// The schema itself, if this only names it.
    pub(crate) fn follow<'a>(&'a self, schema: &'a Schema) -> &'a Schema {
        if let Schema::Ref { name } = schema { self.named.get(name).unwrap_or(schema) } else { schema }
    }
}
