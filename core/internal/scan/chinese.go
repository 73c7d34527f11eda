package scan

import (
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/core/internal/keys"
)

// Chinese is written without blanks and with full-width punctuation, so where a
// name or a value ends has to be told from the punctuation and the script.

const (
	wideColon  = "："
	wideEquals = "＝"
	widePlus   = "＋"
	wideLen    = 3 // bytes in each full-width mark
)

// isWideMark reports whether full-width punctuation or a curly quote is at s[i].
func isWideMark(s string, i int) bool {
	if i < 0 || i+wideLen > len(s) || !is(s[i], wideLead) {
		return false
	}
	switch r, _ := utf8.DecodeRuneInString(s[i:]); {
	case '\u3000' <= r && r <= '。', '〈' <= r && r <= '】': // CJK punctuation
		return true
	case '‘' <= r && r <= '”':
		return true
	case '！' <= r && r <= '／', '：' <= r && r <= '？', '｛' <= r && r <= '｝': // full-width forms
		return true
	default:
		return r == '［' || r == '］'
	}
}

// endsWideValue reports whether the mark at s[i] ends a bare value. A password
// can hold one too, so no more of a word may follow.
func endsWideValue(s string, i int) bool {
	if !isWideMark(s, i) {
		return false
	}
	next := i + wideLen
	isClauseEnd := begins(s, i, "，") || begins(s, i, "。") || begins(s, i, "；") || begins(s, i, "（")
	return isClauseEnd || !is(at(s, next), alnum) || startsField(s, next)
}

// skipWideNote skips a short note on a name, as in 密码（明文）：, if a colon follows it.
func skipWideNote(s string, i int) int {
	const maxNote = 16 * wideLen
	if !begins(s, i, "（") {
		return i
	}
	rest := s[i:min(len(s), i+maxNote)]
	note, after, closed := strings.Cut(rest, "）")
	if closed && (begins(after, 0, wideColon) || begins(after, 0, ":")) && !has(note, quote|digit) {
		return i + len(note) + wideLen
	}
	return i
}

var enclosures = [...][2]string{
	{`"`, `"`}, {"'", "'"}, {"`", "`"}, {"[", "]"}, {"(", ")"},
	{"“", "”"}, {"‘", "’"}, {"【", "】"}, {"「", "」"}, {"（", "）"}, {"《", "》"},
}

// closingMark returns the partner of the quote or bracket at s[i]. The two have
// the same length.
func closingMark(s string, i int) (string, bool) {
	if is(at(s, i), quote|opener|wideLead) {
		for _, e := range &enclosures {
			if begins(s, i, e[0]) {
				return e[1], true
			}
		}
	}
	return "", false
}

// isHan reports whether a common Chinese character begins at s[i].
func isHan(s string, i int) bool { return at(s, i) >= 0xe4 && at(s, i) <= 0xe9 }

// chineseErrorWords mark a clause as an error or a status.
var chineseErrorWords = strings.Fields(`不能 不可 不得 不正确 不正確 不对 不匹配 不存在 不一致 不合法 不符合 不允许 不足 不支持
	错误 錯誤 有误 失败 失敗 无效 無效 失效 过期 過期 超时 异常 非法 为空 為空 必须 必須 必填 缺少 缺失 至少 最多 长度 格式 太短 太长
	过短 过长 太弱 成功 无法 無法 拒绝 请求 请重 请输入 请先 請 已被 已经 已发送 已使用 已更新 已重置 已修改 已刷新 已锁定 已撤销
	已存在 未设置 未找到 未提供 未配置 未授权 未登录 未通过 没有 找不到 校验 验证 出错 解析 获取 读取
	连接 服务 参数 需要 只能 包含 不见 丢失 损坏 禁用 锁定 重试 稍后 已更改 已过 已删除 已生成 未知 未填 未传 未能
	取消 中断 繁忙 频繁 超过 超出 过多 受限 冲突 重复 已关闭 无权 被拒 未激活 未绑定 未开启 不完整`)

// isChineseProse reports whether a message begins at s[i], as in "token：已过期".
// Any other Chinese text there can be a password.
func isChineseProse(s string, i int) bool {
	const maxClause = 96
	if !isHan(s, i) {
		return false
	}
	end := i
	for end < min(len(s), i+maxClause) && !is(s[end], space) && !isWideMark(s, end) {
		end++
	}
	clause := s[i:end]
	for from := until(clause, 0, alnum); from < len(clause); {
		to := until(clause, from, nonASCII)
		if LooksLikeSecret(clause[from:to]) || to-from >= 6 && all(clause[from:to], digit) {
			return false
		}
		from = until(clause, to, alnum)
	}
	return containsAnyWord(clause, chineseErrorWords)
}

func containsAnyWord(text string, words []string) bool {
	for _, w := range words {
		if strings.Contains(text, w) {
			return true
		}
	}
	return false
}

// chineseLinks can stand between a name and its value, like "is". Longer ones
// come first.
var chineseLinks = strings.Fields(`已重置为 已修改为 已设置为 已更新为 重置为 修改为 设置为 更改为 更新为 改为 改成 设为 如下 就是 是 为 為`)

func trimChineseLink(name string) (string, bool) {
	for _, link := range chineseLinks {
		if rest, ok := strings.CutSuffix(name, link); ok {
			return rest, true
		}
	}
	return name, false
}

// readChineseSentence looks for names and values in l.s[start:end], a run of
// letters and digits with no blank: 您的验证码是482913. A value begins where the
// script changes, or after the run.
func (l *line) readChineseSentence(start, end int) {
	s := l.s
	for i := start; i < end; {
		i = skip(s[:end], until(s[:end], i, nonASCII), nonASCII)
		if !is(s[i-1], nonASCII) {
			return
		}
		name, linked := trimChineseLink(s[max(start, i-keys.MaxLen):i])
		class := l.Keys.Class(name)
		if !class.Is(keys.Sensitive) || class.Is(keys.Vague) {
			continue
		}
		if f, ok := separator(s, i); ok {
			if linked { // 密码为：x. With no link it is an ordinary field.
				f.setName(class, start, i)
				l.fieldValue(f)
			}
			return
		}
		if class.Is(keys.Code) {
			l.codeBefore(i)
		}
		l.chineseValue(name, class, skipAtMost(s, i, 1, blank), linked)
	}
}

func (l *line) chineseValue(name string, class keyClass, start int, linked bool) {
	s := l.s
	end := sentenceWordEnd(s, start)
	closing, isEnclosed := closingMark(s, start)
	if isEnclosed && l.maskEnd(s, start) == start {
		start += len(closing)
		end, _ = enclosedEnd(s, start, closing)
	}
	if !l.spend(end - start) {
		return
	}
	text := s[start:end]
	isChosenWord := linked && class.Is(keys.Chosen) && len(text) >= 4 && !has(text, nonASCII) && !isAbsent(text) && !proseWords.has(text)
	isChosenWord = isChosenWord || linked && isEnclosed && class.Is(keys.Chosen) && !isChineseProse(text, 0)
	isIDNumber := class.Is(keys.Grouped) && countDigits(text) >= 15
	// A card number keeps its last four digits, which the card matcher sees to.
	isCardNumber := len(text) >= minCardDigits && all(text, digit) && isCard(text)
	if isCardNumber && class.Is(keys.Grouped) && l.on.Has(Card) {
		return
	}
	if isChosenWord || isIDNumber || isValueWord(name, text, class, linked) {
		l.pairText(class, start, end, Key)
	}
}
