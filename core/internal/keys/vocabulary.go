package keys

import "strings"

// vocabulary lists the sensitive phrases. A space stands for any word break or
// none. A leading "*" lets the phrase end a longer word (PGPASSWORD). Each also
// matches in the plural. Where several match, the first wins.
var vocabulary = []struct {
	class Class
	// qualifiable is set for phrases that still name a secret when a qualifier
	// follows. The others begin too many ordinary names: pin_mode, cookie_jar.
	qualifiable bool
	phrases     string
}{
	{Secret | Chosen, true, `*password, *passwd, *passphrase, *secret, db pass, db pwd, user pass, root pass,
		admin pass, smtp pass, mail pass, redis pass, mysql pass, pg pass, ftp pass, key pass, store pass`},
	{Secret | Chosen, false, `*pwd, *passcode, pass word, pass phrase, pass code, require pass, master auth,
		pass, pw, psw, pswd, mnemonic, seed phrase, recovery phrase, secret answer, security answer, psk`},
	{Secret | Chosen, false, passwordInOtherLanguages},
	{Secret | Chosen | Code, false, `pin, pin code, pin number, pin码`},
	{Secret, true, `*token, *credential, *api key, *secret key, *private key, priv key, *access key, auth key,
		signing key, sign key, signature key, encryption key, encrypt key, enc key, decryption key, master key,
		license key, licence key, app key, hmac key, aes key, crypto key, cipher key, deploy key, subscription key`},
	{Secret, false, `jwt, bearer, creds, csrf, xsrf, client assertion, saml response, saml assertion,
		github pat, gitlab pat, *session id, *sess id, connect.sid, code verifier,
		*pin block, track data, track 1, track 2, track 3, magstripe,
		密钥, 密鑰, 秘钥, 私钥, 私鑰, 金鑰, 令牌, 凭据, 访问凭证, 登录凭证, 会话id`},
	{Secret, true, `client key, session key, application key, account key, shared key, preshared key, ssh key, tls key, ssl key,
		rsa key, des key, service key, role key, webhook key, jwt key, functions key, admin key, consumer key,
		merchant key, mch key, pay key, server key, write key, ingest key, integration key, unseal key, recovery key,
		activation key, developer key, sdk key, security key, live key, maps key, cookie key, csrf key`},
	{Secret, true, keysOf(vendors)},
	{Secret | Code, false, `otp, totp, otp code, mfa code, 2fa code, auth code, authorization code, access code,
		recovery code, backup code, verification code, verify code, sms code, email code, reset code, login code,
		one time code, captcha code, cvv, cvc, cvn, security code,
		验证码, 驗證碼, 校验码, 动态码, 短信码, 授权码, 安全码, 激活码`},
	{Secret | Header, false, `*authorization, *authorisation, *cookie, basic auth`},
	{Secret | Header | Generated | Counted, false, `signature, signature sha, sig, sign, hmac, hmac sha, 签名, 簽名`},
	{Secret | Grouped, false, `*card number, card num, card no, *credit card, debit card, bank card, cc number, cc num,
		bank account, bank account no, *account number, account num, account no, acct number, acct num,
		acct no, routing number, iban, ssn, social security number, id card, id number, id no, identity card, identity number,
		national id, passport number, passport no, license number, licence number,
		卡号, 卡號, 银行卡, 銀行卡, 信用卡, 银行账号, 银行账户, 身份证, 身份證, 身分證, 证件号, 护照号`},
	{Secret | Vague | Counted | Header, false, `auth`},
	{Secret | Vague | Counted, false, `session`},
	{Phone, false, `phone, telephone, cellphone, mobilephone, homephone, workphone, *phone number, phone num,
		phone no, mobile, mobile number, mobile num, mobile no,
		tel, tel no, tel number, cell number, contact number, contact no, msisdn, fax, fax number, whatsapp,
		手机, 手機, 电话, 電話, 联系方式, 座机`},
}

// passwordInOtherLanguages has, in this order: Chinese, Hindi, Spanish, Arabic,
// French, Bengali, Portuguese, Russian, Indonesian, Urdu, German, Japanese,
// Korean, Turkish, Vietnamese, Dutch and Polish.
const passwordInOtherLanguages = `密码, 密碼, 口令, 密保答案, 助记词, mima, पासवर्ड, contraseña, contrasena, contrasenia,
	كلمة المرور, كلمة السر, كلمة مرور, mot de passe, পাসওয়ার্ড, senha, palavra passe, пароль, kata sandi, پاس ورڈ,
	*passwort, *kennwort, パスワード, 暗証番号, 비밀번호, şifre, parola, mật khẩu, wachtwoord, hasło`

// vendors are the names that make "key" a credential: stripe_key, but not
// cache_key. Stores whose records have keys, such as S3 and Redis, are left out.
const vendors = `adyen, airtable, algolia, alipay, aliyun, amap, amplitude, anthropic, aws, azure, baidu, braintree,
	brevo, bugsnag, claude, clerk, cloudflare, cloudinary, cohere, coinbase, dashscope, datadog, deepl, deepseek,
	digital ocean, dingtalk, discord, eleven labs, facebook, fastly, fcm, feishu, firebase, gcp, gemini, github,
	gitlab, google, grafana, groq, heroku, honeycomb, huawei, hubspot, hugging face, intercom, klaviyo,
	launch darkly, mailchimp, mailgun, mailjet, mandrill, mapbox, mistral, mixpanel, mollie, new relic, notion,
	okta, open ai, open router, paddle, pager duty, paypal, paystack, pinecone, plaid, posthog, postmark, pusher,
	qiniu, razorpay, recaptcha, resend, rollbar, send grid, sentry, shopify, slack, stripe, stripe test, supabase,
	telegram, tencent, twilio, twitter, vercel, vonage, wechat, weixin, wxpay, youtube, zendesk`

func keysOf(vendors string) string { return strings.ReplaceAll(vendors, ",", " key,") + " key" }

// neutral words can follow a phrase without changing what it names.
var neutral = strings.Fields(`value values val hash hashed digest raw plain plaintext cleartext text
	string str bytes base b hex pem der json data header headers confirm confirmation again repeat
	new old current previous encrypted enc encoded prod production staging dev test live
	primary secondary backup admin param list v e home work 号 號 号码 號碼 值 明文 哈希`)

// harmless words after a phrase make the name that of a fact about the secret,
// or of something that handles it. Plurals count too, and so do words that end
// in "ed", such as changed and revoked.
var harmless = wordSet(`policy policies ttl id uid uuid name type kind count len length size min max limit total
	number num index idx offset pos position line column version revision rev format encoding alg algo algorithm
	method mode scheme strategy prefix suffix pattern regex regexp rule requirement strength complexity entropy
	score cost round iteration bit file filename path dir directory folder location url uri endpoint host hostname
	port addr address domain link page route arn ref reference selector namespace label annotation tag field
	env var variable flag option config configuration setting param parameter property spec template schema
	at on time timestamp date day hour minute second sec ms millis age duration lifetime lifespan timeout
	interval period window expiry expiration expire expires exp iat validity leeway skew renew renewal
	rotation rotate change creation revoke revocation lookup check validation valid invalid error err failure fail success result status
	state reason message msg hint prompt description desc help title placeholder info metadata meta
	set unset present exists missing empty found given enable disable optional require needed match mismatch
	attempt retry retries history usage use budget rate bucket quota price balance amount supply symbol decimal
	issuer iss audience aud subject scope claim holder source origin generator
	validator verifier parser handler helper hasher encoder factory filter controller func fn
	process command cmd stdin less fingerprint thumbprint last
	in out per from to with by is not of and or`)

// endings are harmless after a dot, where they end the name of a file or a host.
var endings = wordSet(`go java py js ts rb rs c cc h php yaml yml toml txt log conf cfg ini xml html sql sh md crt pub proto
	com net org io local internal svc cluster`)

// participles end in "ed" and are not harmless.
var participles = wordSet(`shared feed seed red med embed managed hosted dedicated signed unsigned decoded decrypted salted`)

// doubtful words can say which secret is meant, or name something beside it:
// TOKEN_CACHE may be the cache's token, or where tokens are cached. Only a value
// that looks generated is masked.
var doubtful = wordSet(`service server client user username account email cache store storage backend engine
	project region tenant org group role volume mount table queue topic stream chain cookie keys provider manager callback hook
	auth authentication login for refresh reset update create delete fetch exchange request response review verification`)

// A word before a phrase can turn it into a flag, a count or another thing.
var (
	notAfter   = wordSet(`has have is no use uses needs requires require show skip enable max min num`)
	notAfterOf = map[string]map[string]bool{
		"token": wordSet(`page paging pagination continuation next prev sync cursor resume cancel cancellation
			idempotency fencing eos bos pad unk stop per first total input output prompt completion
			cached reasoning remaining used`),
		"pass":      wordSet(`first second third last next render boarding by tests test high low multi single`),
		"pin":       wordSet(`gpio led map`),
		"signature": wordSet(`method function func type call email file`),
		"sign":      wordSet(`call plus minus dollar at currency zodiac`),
	}
)

// generic words are too common in logs to look for. A phrase that ends in one
// is found by the word before.
var generic = wordSet(`number num code block data phrase word answer response sha time auth`)

func wordSet(words string) map[string]bool {
	set := make(map[string]bool)
	for w := range strings.FieldsSeq(words) {
		set[w] = true
	}
	return set
}
