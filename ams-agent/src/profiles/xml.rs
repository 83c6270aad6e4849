//! Settings in XML, as Maven has them.

use maud::html;
use roxmltree::{Document, Node};

use crate::util::credentials::cleaned;

/// The elements that are `kept`, given the names that lead to them from the root.
pub fn filter(text: &str, kept: &dyn Fn(&[&str]) -> bool) -> Result<String, roxmltree::Error> {
    let document = Document::parse(text)?;
    let root = document.root_element();
    let name = root.tag_name().name();
    Ok(format!("<{name}>{}</{name}>\n", children(root, &[], kept)))
}

fn children(node: Node, way: &[&str], kept: &dyn Fn(&[&str]) -> bool) -> String {
    let element = |child: Node| {
        let name = child.tag_name().name();
        let way = [way, &[name]].concat();
        let inner = match child.first_element_child() {
            Some(_) => Some(children(child, &way, kept)).filter(|inner| !inner.is_empty())?,
            None if kept(&way) => html! { (cleaned(name, child.text()?.trim())?) }.0,
            None => return None,
        };
        Some(format!("<{name}>{inner}</{name}>"))
    };
    node.children()
        .filter(Node::is_element)
        .filter_map(element)
        .collect()
}

/// Stock files show their passwords' places in comments.
pub fn without_comments(text: &str) -> String {
    let mut pieces = text.split("<!--");
    let first = pieces.next().into_iter();
    let rest = pieces.map(|piece| piece.split_once("-->").map_or(piece, |(_, rest)| rest));
    first.chain(rest).collect()
}
