// Package recipetests holds the code of docs/recipes.md, and runs it with the real libraries.
package recipetests
