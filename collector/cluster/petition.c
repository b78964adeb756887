#include "collector/cluster/petition.h"

#include "base/array.h"
#include "base/fields.h"

int petition_answer(struct helm *h, const struct petition *p, struct instant now, json_t **answer,
		    struct error *err)
{
	return p->is_rollback ? helm_rollback(h, p->number, p->push.author, now, answer, err)
			      : helm_push(h, &p->push, now, answer, err);
}

/* The file may be in any encoding, and what is wrong with it is for the judge to say. */
json_t *petition_write(const struct petition *p)
{
	const struct push_request *push = &p->push;
	g_autofree char *file = g_base64_encode((const guchar *)push->text, push->len);
	json_t *params = json_array();

	ARRAY_EACH(const struct param, one, push->params)
		json_array_append_new(params, json_pack("{so so}", "name", json_any_text(one->name),
							"value", json_any_text(one->value)));
	return json_pack("{sb sI so so ss ss ss}", "rollback", p->is_rollback, "version",
			 (json_int_t)p->number, "params", params, "origin",
			 json_any_text(push->origin), "file", file, "token", push->author.token,
			 "client", push->author.client);
}

json_t *petition_hear(struct helm *h, const json_t *written, struct instant now)
{
	g_autoptr(GArray) params = ARRAY_OF(struct param);
	size_t len, i;
	g_autofree guchar *file = g_base64_decode(text_at(written, "file"), &len);
	struct petition p = { flag_at(written, "rollback"),
			      integer_at(written, "version"),
			      { params,
				text_at(written, "origin"),
				(const char *)file,
				len,
				{ text_at(written, "token"), text_at(written, "client") } } };
	json_t *answer = NULL, *one;
	struct error err;

	json_array_foreach(json_object_get(written, "params"), i, one)
		g_array_append_vals(
			params, &(struct param){ text_at(one, "name"), text_at(one, "value") }, 1);

	int rc = petition_answer(h, &p, now, &answer, &err);

	return rc < 0 ? json_pack("{si so}", "code", rc, "error", json_any_text(err.text))
		      : json_pack("{so}", "answer", answer);
}

int petition_result(const json_t *heard, json_t **answer, struct error *err)
{
	*answer = json_deep_copy(json_object_get(heard, "answer"));
	return *answer ? 0
		       : error_set(err, (int)MIN(integer_at(heard, "code"), -1), "%s",
				   text_at(heard, "error"));
}
