//! What may stand in each place of a message, for those who make up more than one sample.

use std::sync::Arc;

use soapstone_soap::Name;
use soapstone_source::{Place, Problem};

use super::encoded::Form;
use super::{Declaration, Definition, Kind, Process, Term, Type, TypeRef};
use crate::Contract;

impl Type {
    /// Whether an element of this type is given a value.
    pub fn takes_value(&self) -> bool {
        self.is_simple() || matches!(self.form(), Some(Form::Any)) && self.name.is_none()
    }

    /// Whether both come from one definition.
    pub fn is_same(&self, other: &Self) -> bool {
        self.site.is_some() && self.site == other.site
    }
}

impl Contract {
    pub fn declared_type(&self, declaration: &Declaration) -> Result<Arc<Type>, Problem> {
        self.schemas.resolve(&declaration.kind)
    }

    pub fn place_of(&self, declaration: &Declaration) -> Place {
        declaration.site.map_or_else(|| self.place(), |site| self.schemas.at(site).place())
    }

    /// The element with each type that `xsi:type` may give it, and that type's name.
    pub fn subtypes(&self, declaration: &Declaration) -> Vec<(Name, Declaration)> {
        let Ok(declared) = self.declared_type(declaration) else { return Vec::new() };
        let is_plain = declared.is_simple() && declared.attributes.is_empty();
        let base =
            declared.site.filter(|_| declared.is_abstract || !is_plain && !declared.is_array());
        let definition = declaration.site.map(|site| self.schemas.at(site));
        let sites = base.into_iter().flat_map(|base| self.schemas.subtypes(base));
        let subtype = |site| {
            let (own, kind) = (self.schemas.at(site), TypeRef::Defined(site));
            let may_stand = Some(site) != base
                && own.attribute("name").is_some()
                && !own.flag("abstract")
                && !definition.is_some_and(|element| element.refuses(&kind));
            may_stand.then(|| {
                (own.name(), Declaration { kind: declared.alike(kind), ..declaration.clone() })
            })
        };
        sites.filter_map(subtype).collect()
    }

    /// Some elements that a wildcard allows.
    pub fn fillers(&self, wildcard: &Term) -> Vec<Declaration> {
        let Term::Any(wildcard) = wildcard else { return Vec::new() };
        if wildcard.process != Process::Strict {
            let listed = wildcard.namespaces.first().filter(|_| !wildcard.except).cloned();
            let name = Name::new(listed.unwrap_or_else(|| "urn:example:any".into()), "any");
            return vec![Declaration::local(name, TypeRef::Any)];
        }
        let fitting = self.global_elements().filter(|one| wildcard.allows(&one.name.namespace));
        fitting.take(8).collect()
    }

    fn globals(&self, kind: Kind) -> impl Iterator<Item = Definition<'_>> {
        let all = self.schemas.all().into_iter().map(|site| self.schemas.at(site));
        all.filter(move |global| Kind::of(global.element) == Some(kind))
    }

    /// Those that are not abstract, in document order.
    pub fn global_elements(&self) -> impl Iterator<Item = Declaration> {
        self.globals(Kind::Element).filter(|own| !own.flag("abstract")).map(Definition::declaration)
    }

    pub fn global_attributes(&self) -> impl Iterator<Item = Declaration> {
        self.globals(Kind::Attribute).map(Definition::declaration)
    }

    /// The types that `xsi:type` may give an untyped element, each as an element of the same name.
    pub fn global_types(&self) -> impl Iterator<Item = Declaration> {
        let named = self.globals(Kind::Type);
        named.map(|own| Declaration::local(own.name(), TypeRef::Defined(own.site())))
    }
}
