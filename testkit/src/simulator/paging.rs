use super::Call;

/// One page of a list.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PageOf<T> {
    /// The items on it.
    pub items: Vec<T>,
    /// Its number, from 1.
    pub number: usize,
    /// The most items that a page holds.
    pub size: usize,
    /// The length of the whole list.
    pub total: usize,
}

impl<T> PageOf<T> {
    /// Page `number` of `all`. A number or a size of 0 counts as 1.
    pub fn new(all: Vec<T>, number: usize, size: usize) -> Self {
        let (number, size, total) = (number.max(1), size.max(1), all.len());
        let items = all.into_iter().skip((number - 1).saturating_mul(size)).take(size).collect();
        Self { items, number, size, total }
    }

    /// The page that `call` asks for with `page` and `size_parameter`. The size is `usual` if unset, and at most `most`.
    pub fn requested(all: Vec<T>, call: &Call, size_parameter: &str, usual: usize, most: usize) -> Self {
        let number = |name| call.query(name)?.parse().ok();
        Self::new(all, number("page").unwrap_or(1), number(size_parameter).unwrap_or(usual).min(most))
    }

    /// The number of the last page.
    pub fn last(&self) -> usize {
        self.total.div_ceil(self.size).max(1)
    }

    /// The number of the next page, if there is one.
    pub fn next(&self) -> Option<usize> {
        (self.number < self.last()).then(|| self.number + 1)
    }

    /// A `Link` header to the pages round this one; `None` if it is the only page.
    pub fn link_header(&self, call: &Call) -> Option<String> {
        let before = (self.number > 1).then(|| [("prev", self.number - 1), ("first", 1)]);
        let after = self.next().map(|next| [("next", next), ("last", self.last())]);
        let pages = after.into_iter().chain(before).flatten();
        let links: Vec<_> =
            pages.map(|(rel, page)| format!("<{}>; rel=\"{rel}\"", call.url_with("page", page))).collect();
        (!links.is_empty()).then(|| links.join(", "))
    }
}
