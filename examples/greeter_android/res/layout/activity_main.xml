<LinearLayout xmlns:android="http://schemas.android.com/apk/res/android">
  <EditText android:id="@+id/name" android:hint="@string/name" />
  <Button android:id="@+id/greet" android:text="@string/greet" />
  <TextView android:id="@+id/greeting" />
</LinearLayout>
