//! Settings in XML, as Maven has them.

use maud::html;
use roxmltree::{Document, Node};

/// What is to stay of an element's text, given the names that lead to it from the root.
type Keep<'a> = dyn FnMut(&[&str], &str) -> Option<String> + 'a;

pub fn filter(text: &str, keep: &mut Keep) -> Result<String, roxmltree::Error> {
    let document = Document::parse(text)?;
    let root = document.root_element();
    let name = root.tag_name().name();
    Ok(format!("<{name}>{}</{name}>\n", children(root, &[], keep)))
}

fn children(node: Node, way: &[&str], keep: &mut Keep) -> String {
    let element = |child: Node| {
        let name = child.tag_name().name();
        let way = [way, &[name]].concat();
        let inner = match child.first_element_child() {
            Some(_) => Some(children(child, &way, keep)).filter(|inner| !inner.is_empty())?,
            None => html! { (keep(&way, child.text()?.trim())?) }.0,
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
