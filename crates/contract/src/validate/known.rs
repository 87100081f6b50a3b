//! [`Known`]: the shapes that the validator has accepted, so that only their values are checked again.
//!
//! In XML Schema 1.0 an element's children and attributes are right or wrong by their names and its
//! own declaration and type. Each type therefore has a graph of the rows of children that were seen
//! to be valid. This never rejects: whatever it does not know goes to the validator.

use std::collections::HashMap;

use soapstone_soap::{Attribute, Element, Name, Node, ns};
use xsd_schema::types::value::XmlValueKind;
use xsd_schema::validation::{ContentType, SchemaInfo, validate_simple_type};
use xsd_schema::{ElementKey, SchemaSet, TypeKey, XmlTypeCode};

use super::rows::Rows;

/// How many steps and lists of attributes are kept, and the longest message that is learnt from.
const MOST_KEPT: usize = 50_000;
const LONGEST: usize = 1 << 20;
/// A step is searched from its start, and so are a shape's lists.
const WIDEST: usize = 64;

/// What the validator said of each element and attribute of a valid message, in their order.
pub(super) type Lesson = Vec<Said>;

pub(super) struct Said {
    element: Option<ElementKey>,
    kind: Option<TypeKey>,
    content: Option<ContentType>,
    is_nil: bool,
}

impl From<SchemaInfo> for Said {
    fn from(info: SchemaInfo) -> Self {
        let SchemaInfo { element_decl, schema_type, content_type, is_nil, .. } = info;
        Self { element: element_decl, kind: schema_type, content: content_type, is_nil }
    }
}

/// A place in a row of children.
#[derive(Default)]
struct Step {
    next: Vec<Child>,
    may_end: bool,
}

struct Child {
    name: Name,
    /// Its `xsi:type` as written and that name's namespace, and its `xsi:nil`.
    instance: [Option<Box<str>>; 3],
    shape: usize,
    step: usize,
}

struct Shape {
    kind: TypeKey,
    content: ContentType,
    has_default: bool,
    attributes: Vec<Vec<(Name, TypeKey)>>,
    step: usize,
    rows: Option<Rows>,
}

#[derive(Default)]
pub(super) struct Known {
    /// The first step for a root with a declaration, and for one of each type.
    roots: HashMap<Option<TypeKey>, usize>,
    steps: Vec<Step>,
    shapes: Vec<Shape>,
    numbers: HashMap<(Option<ElementKey>, TypeKey, bool), usize>,
    kept: usize,
    /// The schemas' tags that may give an attribute a fixed value.
    fixed: Vec<String>,
    text: Option<TypeKey>,
    /// How many messages went to the validator, and how many lessons in a row were of no use.
    misses: usize,
    vain: usize,
}

/// An element's `xsi:type` and `xsi:nil` as a [`Child`] has them, and its other attributes.
fn parts(element: Element<'_>, is_root: bool) -> ([Option<&str>; 3], Vec<Attribute<'_>>) {
    let (mut instance, mut attributes) = ([None; 3], element.attributes());
    attributes.retain(|one| {
        match (one.namespace, one.local) {
            (ns::XSI, "type") => {
                let namespace = element.resolve(one.value).map(|(namespace, _)| namespace);
                (instance[0], instance[1]) = (Some(one.value), namespace);
            }
            (ns::XSI, "nil") => instance[2] = Some(one.value),
            _ => return is_validated(one, is_root),
        }
        false
    });
    (instance, attributes)
}

/// SOAP puts its own attributes on header entries and bodies, whatever their schemas say.
pub(super) fn is_validated(attribute: &Attribute<'_>, is_root: bool) -> bool {
    !is_root || !matches!(attribute.namespace, ns::SOAP_11 | ns::SOAP_12)
}

impl Known {
    pub(super) fn new<'s>(set: &SchemaSet, schemas: impl Iterator<Item = &'s str>) -> Self {
        let tags = schemas.filter(|text| text.contains("fixed")).flat_map(|text| text.split('<'));
        let fixed = tags.filter(|tag| tag.contains("fixed") && tag.contains("attribute"));
        let [namespace, local] = [ns::XSD, "string"].map(|name| set.name_table.add(name));
        Self {
            fixed: fixed.map(String::from).collect(),
            text: set.get_built_in_type_by_qname(Some(namespace), local),
            ..Self::default()
        }
    }

    /// Whether a value is valid wherever it stands. An id or a name depends on its surroundings.
    fn is_plain(&self, set: &SchemaSet, value: &str, kind: TypeKey) -> bool {
        use XmlTypeCode::{Entity, Id, IdRef, Notation, QName};
        Some(kind) == self.text
            || validate_simple_type(value, kind, set).is_ok_and(|read| {
                matches!(read.typed_value.value, XmlValueKind::Atomic(_))
                    && read.member_type.is_none()
                    && !matches!(read.typed_value.type_code, Id | IdRef | Entity | QName | Notation)
            })
    }

    fn child(
        &self,
        step: usize,
        element: Element<'_>,
        instance: [Option<&str>; 3],
    ) -> Option<&Child> {
        self.steps[step].next.iter().find(|child| {
            element.has_name(&child.name)
                && child.instance.each_ref().map(Option::as_deref) == instance
        })
    }

    fn holds(&self, set: &SchemaSet, shape: &Shape, element: Element<'_>) -> bool {
        let mut texts = element.nodes().filter_map(Node::text);
        match shape.content {
            ContentType::Empty => texts.next().is_none(),
            ContentType::ElementOnly => texts.all(|text| text.trim_ascii().is_empty()),
            ContentType::Mixed => true,
            ContentType::TextOnly => {
                let text = element.text();
                !(shape.has_default && text.is_empty()) && self.is_plain(set, &text, shape.kind)
            }
        }
    }

    fn carries(&self, set: &SchemaSet, known: &[(Name, TypeKey)], found: &[Attribute<'_>]) -> bool {
        let pairs = || known.iter().zip(found);
        known.len() == found.len()
            && pairs().all(|((name, _), one)| name.is(one.namespace, one.local))
            && pairs().all(|((_, kind), one)| self.is_plain(set, one.value, *kind))
    }

    /// The step after an element that is known to be valid at this one.
    fn follow(
        &self,
        set: &SchemaSet,
        step: usize,
        element: Element<'_>,
        is_root: bool,
    ) -> Option<usize> {
        let (instance, attributes) = parts(element, is_root);
        let child = self.child(step, element, instance)?;
        let shape = &self.shapes[child.shape];
        let mut children = element.children();
        let last = children.try_fold(shape.step, |step, one| self.follow(set, step, one, false))?;
        let is_valid = self.steps[last].may_end
            && shape.attributes.iter().any(|known| self.carries(set, known, &attributes))
            && self.holds(set, shape, element);
        is_valid.then_some(child.step)
    }

    pub(super) fn accepts(
        &self,
        set: &SchemaSet,
        root: Option<TypeKey>,
        element: Element<'_>,
    ) -> bool {
        self.roots.get(&root).and_then(|&step| self.follow(set, step, element, true)).is_some()
    }

    /// Notes a message that it did not know. A single one is not worth a lesson.
    pub(super) fn wants_lesson(&mut self, set: &SchemaSet, element: Element<'_>) -> bool {
        self.misses += 1;
        set.is_xsd10()
            && self.misses > 1
            && (self.vain < 8 || self.misses.is_multiple_of(64))
            && self.kept < MOST_KEPT
            && element.range().len() < LONGEST
    }

    pub(super) fn learn(
        &mut self,
        set: &SchemaSet,
        root: Option<TypeKey>,
        element: Element<'_>,
        lesson: &[Said],
    ) {
        // What is valid only beside an id or under a key teaches nothing, so all must be plain.
        let is_plain = self.is_teachable(set, element, &mut lesson.iter(), true).is_some();
        self.vain = if is_plain { 0 } else { self.vain + 1 };
        if is_plain {
            let step = self.roots.get(&root).copied().unwrap_or_else(|| self.new_step());
            self.roots.insert(root, step);
            self.add(set, step, element, &mut lesson.iter(), None);
        }
    }

    fn is_teachable<'l>(
        &self,
        set: &SchemaSet,
        element: Element<'_>,
        lesson: &mut impl Iterator<Item = &'l Said>,
        is_root: bool,
    ) -> Option<()> {
        let (said, instance) = (lesson.next()?, parts(element, is_root).0);
        let is_free = said.element.map_or(is_root, |key| {
            let declared = &set.arenas.elements[key];
            declared.fixed_value.is_none() && declared.identity_constraints.is_empty()
        });
        let is_named = instance[0].is_some() == instance[1].is_some();
        (is_free && is_named && self.holds(set, &said.shape(set)?, element)).then_some(())?;
        for one in element.attributes().iter().filter(|one| is_validated(one, is_root)) {
            let kind = lesson.next()?.kind;
            let is_plain = match one.namespace {
                ns::XSI => matches!(one.local, "type" | "nil"),
                _ => {
                    self.is_plain(set, one.value, kind?)
                        && !self.fixed.iter().any(|tag| tag.contains(one.local))
                }
            };
            is_plain.then_some(())?;
        }
        element.children().try_for_each(|child| self.is_teachable(set, child, lesson, false))
    }

    fn new_step(&mut self) -> usize {
        self.kept += 1;
        self.steps.push(Step::default());
        self.steps.len() - 1
    }

    /// Gives the step after the element, unless there is no room for it. `parent` is a shape.
    fn add<'l>(
        &mut self,
        set: &SchemaSet,
        step: usize,
        element: Element<'_>,
        lesson: &mut impl Iterator<Item = &'l Said>,
        parent: Option<usize>,
    ) -> Option<usize> {
        let is_root = parent.is_none();
        let (said, instance) = (lesson.next()?, parts(element, is_root).0);
        let mut list = Vec::new();
        for one in element.attributes().iter().filter(|one| is_validated(one, is_root)) {
            let kind = lesson.next()?.kind.filter(|_| one.namespace != ns::XSI);
            list.extend(kind.map(|kind| (Name::new(one.namespace, one.local), kind)));
        }
        let key = (said.element, said.kind?, said.is_nil);
        if !self.numbers.contains_key(&key) {
            let step = self.new_step();
            let shape = Shape { step, rows: Rows::of(set, key.1, step), ..said.shape(set)? };
            self.numbers.insert(key, self.shapes.len());
            self.shapes.push(shape);
        }
        let shape = self.numbers[&key];
        let lists = &mut self.shapes[shape].attributes;
        if lists.len() < WIDEST && !lists.contains(&list) {
            lists.push(list);
            self.kept += 1;
        }
        let (first, mut children) = (self.shapes[shape].step, element.children());
        let last =
            children.try_fold(first, |step, one| self.add(set, step, one, lesson, Some(shape)))?;
        self.steps[last].may_end = true;
        if let Some(child) = self.child(step, element, instance) {
            return Some(child.step);
        }
        (self.steps[step].next.len() < WIDEST).then_some(())?;
        let (new, rows) = (self.steps.len(), parent.and_then(|at| self.shapes[at].rows.as_mut()));
        let known = rows.and_then(|rows| rows.after(set, step, (element, said.element?), new));
        let next = known.filter(|&known| known != new).unwrap_or_else(|| self.new_step());
        let instance = instance.map(|text| text.map(Box::from));
        self.steps[step].next.push(Child { name: element.name(), instance, shape, step: next });
        Some(next)
    }
}

impl Said {
    /// The element's shape, with no rows or lists yet.
    fn shape(&self, set: &SchemaSet) -> Option<Shape> {
        let default = self.element.and_then(|key| set.arenas.elements[key].default_value.as_ref());
        Some(Shape {
            kind: self.kind?,
            content: if self.is_nil { ContentType::Empty } else { self.content? },
            has_default: default.is_some(),
            attributes: Vec::new(),
            step: 0,
            rows: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use soapstone_soap::Tree;
    use soapstone_source::{Limits, Location, Memory};

    use crate::Contract;
    use crate::schema::Kind;
    use crate::validate::compiled::with_validator;

    const SCHEMA: &str = r#"<x:schema xmlns:x="http://www.w3.org/2001/XMLSchema">
      <x:complexType name="A"><x:sequence><x:element name="n" type="x:byte" minOccurs="0" maxOccurs="2"/></x:sequence>
        <x:attribute name="k" type="x:int"/><x:attribute name="f" type="x:int" fixed="1"/></x:complexType>
      <x:complexType name="B"><x:complexContent><x:extension base="A">
        <x:attribute name="id" type="x:ID"/><x:attribute name="to" type="x:IDREF"/></x:extension></x:complexContent></x:complexType>
      <x:element name="r"><x:complexType><x:choice minOccurs="1" maxOccurs="3">
        <x:element name="a" type="A" nillable="true"/><x:element name="d" type="x:byte" default="1"/>
        <x:element name="c" type="x:byte" fixed="1"/><x:element name="q" type="x:QName"/>
        <x:element name="e"><x:complexType/></x:element>
        <x:element name="u" type="A"><x:unique name="u"><x:selector xpath="n"/><x:field xpath="."/></x:unique></x:element>
      </x:choice></x:complexType></x:element></x:schema>"#;

    fn message(rng: &mut Rng) -> String {
        let value =
            |rng: &mut Rng| ["1", "1", "1", "2", "", " ", "300", "v", "p:v"][rng.usize(..9)];
        let child = |rng: &mut Rng| {
            let name = ["a", "a", "a", "u", "d", "c", "q", "e"][rng.usize(..8)];
            let attribute = match rng.usize(..12) {
                0 => "i:nil='true'".into(),
                1 => "i:type='B'".into(),
                2 => "xmlns:p='urn:p'".into(),
                at @ 3..=4 => format!("{}='{}'", ["k", "f"][at - 3], value(rng)),
                at @ 5..=6 => format!("i:type='B' {}='v'", ["id", "to"][at - 5]),
                _ => String::new(),
            };
            let content: String = match "au".contains(name) && rng.usize(..8) > 0 {
                true => (0..rng.usize(..4)).map(|_| format!("<n>{}</n>", value(rng))).collect(),
                false => value(rng).into(),
            };
            format!("<{name} {attribute}>{content}</{name}>")
        };
        let children: String =
            (0..[0, 1, 1, 1, 2, 2, 3, 4][rng.usize(..8)]).map(|_| child(rng)).collect();
        format!("<r xmlns:i='http://www.w3.org/2001/XMLSchema-instance'>{children}</r>")
    }

    fn load(schema: &str) -> Contract {
        let documents = Memory::from_iter([("s.xsd".to_owned(), schema.as_bytes().to_vec())]);
        Contract::load(&Location::parse("s.xsd"), &documents, Limits::default()).unwrap()
    }

    /// Gives how many were valid. One that is taken for valid must be so to a validator that is new.
    fn check(schema: &str, messages: impl Iterator<Item = String>) -> usize {
        let (taught, mut checked, mut valid) = (load(schema), std::collections::HashSet::new(), 0);
        for text in messages {
            let tree = Tree::parse(&text, 10).unwrap();
            if taught.validate_any(tree.root(), None).unwrap().is_empty() {
                if checked.insert(text.clone()) {
                    assert_eq!(load(schema).validate_any(tree.root(), None).unwrap(), [], "{text}");
                }
                valid += 1;
            }
        }
        valid
    }

    #[test]
    fn what_was_learnt_changes_no_finding() {
        let mut rng = Rng::with_seed(5);
        let valid = check(SCHEMA, (0..3000).map(|_| message(&mut rng)));
        assert!(valid > 200, "{valid}");
    }

    fn with_content(model: &str) -> String {
        format!(
            r#"<schema xmlns="http://www.w3.org/2001/XMLSchema" xmlns:t="urn:t" targetNamespace="urn:t" elementFormDefault="qualified">
              <element name="h" type="string"/><element name="s" type="string" substitutionGroup="t:h"/>
              <element name="g" type="string"/>
              <element name="r"><complexType>{}</complexType></element></schema>"#,
            model.replace("<e ", "<element type='string' ")
        )
    }

    fn row(names: impl Iterator<Item = char>) -> String {
        format!("<r xmlns='urn:t'>{}</r>", String::from_iter(names.map(|it| format!("<{it}/>"))))
    }

    #[test]
    fn rows_are_joined_only_where_the_same_may_follow() {
        let mut rng = Rng::with_seed(7);
        for (names, longest, model) in [
            (
                "abc",
                6,
                "<sequence><e name='a' minOccurs='0'/><e name='b' minOccurs='2' maxOccurs='3'/><e name='a' minOccurs='0'/><e name='c' minOccurs='0'/></sequence>",
            ),
            (
                "abc",
                5,
                "<choice><sequence><e name='a'/><e name='c'/></sequence><sequence><e name='b' maxOccurs='unbounded'/><e name='c'/><e name='a'/></sequence></choice>",
            ),
            (
                "aaaaaaaaaaab",
                22,
                "<sequence><e name='b' minOccurs='0'/><e name='a' minOccurs='3' maxOccurs='18'/><e name='b' minOccurs='0'/></sequence>",
            ),
            (
                "ahs",
                5,
                "<sequence><element ref='t:h' maxOccurs='2'/><e name='a'/><element ref='t:s' minOccurs='0'/></sequence>",
            ),
            (
                "agh",
                5,
                "<sequence><e name='a' maxOccurs='2'/><element ref='t:h'/><any minOccurs='0' maxOccurs='2'/></sequence>",
            ),
            (
                "abc",
                4,
                "<all><e name='a'/><e name='b' minOccurs='0'/><e name='c' minOccurs='0'/></all>",
            ),
        ] {
            let message = |_| {
                let length = rng.usize(..=longest);
                row((0..length).map(|_| char::from(names.as_bytes()[rng.usize(..names.len())])))
            };
            let valid = check(&with_content(model), (0..1500).map(message));
            assert!(valid > 20, "{valid}: {model}");
        }
    }

    #[test]
    fn optional_children_are_soon_known_in_any_combination() {
        let optional = ('a'..='t').map(|name| format!("<e name='{name}' minOccurs='0'/>"));
        let contract =
            load(&with_content(&format!("<sequence>{}</sequence>", String::from_iter(optional))));
        let site = contract.schemas.find(Kind::Element, "urn:t", "r").unwrap();
        let (declaration, mut rng) = (contract.schemas.at(site).declaration(), Rng::with_seed(9));
        let was_known = |_: &usize| {
            let text = row(('a'..='t').filter(|_| rng.bool()));
            let (tree, mut is_known) = (Tree::parse(&text, 10).unwrap(), false);
            with_validator(&contract.schemas, &declaration, tree.root(), |compiled| {
                compiled.with_dependent(|set, (_, known)| {
                    is_known = known.borrow().accepts(set, None, tree.root())
                })
            })
            .unwrap();
            assert_eq!(contract.validate_any(tree.root(), None).unwrap(), []);
            is_known
        };
        let known = (0..500).filter(was_known).count();
        assert!(known > 350, "{known}");
    }
}
