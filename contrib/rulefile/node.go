package rulefile

import (
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// is checks the kind of a node. An empty value is of no kind, since that is how a
// file looks that was cut after a field's name.
func (p *parser) is(n *yaml.Node, kind yaml.Kind, name, want string) bool {
	target := resolve(n)
	switch {
	case target.Style&yaml.TaggedStyle != 0 && target.Tag != "!!str":
		p.fail(p.at(n), `in %s, "!" begins a YAML tag; put the value in quotes`, name)
	case target.Tag == "!!null":
		p.fail(p.at(n), "%s has an empty or null value, and needs %s", name, want)
	case target.Kind != kind:
		p.fail(p.at(n), "%s needs %s", name, want)
	default:
		return true
	}
	return false
}

func (p *parser) scalar(n *yaml.Node, name string) (string, bool) {
	if !p.is(n, yaml.ScalarNode, name, "a text or a number") {
		return "", false
	}
	return resolve(n).Value, true
}

// pairs returns the keys and values of a mapping.
func (p *parser) pairs(n *yaml.Node, name string) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if !p.is(n, yaml.MappingNode, name, `fields in the form "name: value"`) {
			return
		}
		for pair := range slices.Chunk(resolve(n).Content, 2) {
			if !p.spend(1) || !yield(resolve(pair[0]), pair[1]) {
				return
			}
		}
	}
}

// fields returns the values of a mapping by the known names.
func (p *parser) fields(n *yaml.Node, name string, known ...string) map[string]*yaml.Node {
	given := make(map[string]*yaml.Node)
	for key, value := range p.pairs(n, name) {
		i := slices.IndexFunc(known, func(k string) bool { return sameName(k, key.Value) })
		switch {
		case i < 0:
			p.fail(p.at(key), "unknown field %.40q; %s can have %s", withoutCards(key.Value), name, strings.Join(known, ", "))
		case given[known[i]] != nil:
			p.fail(p.at(key), "%s is given twice", known[i])
		default:
			given[known[i]] = value
		}
	}
	return given
}

var wordBreaks = strings.NewReplacer("_", "", "-", "", " ", "")

// sameName takes bank_cards, bankCards and "Bank cards" for one name.
func sameName(a, b string) bool {
	return strings.EqualFold(wordBreaks.Replace(a), wordBreaks.Replace(b))
}
