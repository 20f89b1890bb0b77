"""The console's forms, built on WTForms.

A form that writes extends `PostForm`. One that is read from the query string extends `QueryForm`, or
`PageQuery` for a paginated list. Text fields are stripped, and are "" when absent.

    class RenameForm(PostForm):
        revision = IdField()
        name = StringField(Translatable("Name"), description=Translatable("The hint under the control."))
        kind = SelectField(Translatable("Kind"), choices={"chat": Translatable("Chat")})  # choices must be a dict

    form = RenameForm.from_request(page_request, name=document.name)  # initial values, used on a GET
    if form.validate():
        with form.capture_errors(error_field=form.name):  # catches ValidationError and UserError
            edit = Edit.update_document(document, Eval(name=form.name.data))
            return await save_and_redirect(page_request, [edit], "/")
    return page_request.render_page("rename", 422, form=form)

    query = PageQuery.from_request(page_request)  # query.page.data, query.q.data; an invalid value becomes the default

In a template:

    {% import "forms.html" as forms with context %}
    <form method="post">{{ forms.render_hidden_fields(form) }}{{ forms.render_error_summary(form) }}
      {{ forms.render_field(form.name, placeholder=_("Billing")) }}</form>

A form that is only a button is rendered by `ui.render_action_form`, and read with a `PostForm`. Labels,
hints, choices and errors are `Translatable`, and the macros in forms.html translate them.
"""

from bot.console.forms.base import BaseForm, IdField, PageQuery, PostForm, QueryForm, add_error

__all__ = ["BaseForm", "IdField", "PageQuery", "PostForm", "QueryForm", "add_error"]
